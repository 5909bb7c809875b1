"""Under Inductor a launch gives eager's result, however its arguments alias."""

import pytest
import torch
from torch._inductor.utils import run_and_get_code

import kiln

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def launches(mine):
    """Each writes the vector of four that it is given, or returns a tensor that it has written."""

    def gaps(x):
        y = torch.empty_like(x)
        mine.reverse[1]((x * 2)[::3], y, 4)
        return y

    def twins(x):
        a, b = x.clone(), x.clone()
        mine.mix_both[1](a, b, 4)
        return torch.cat([a, b])

    def transposed(x):
        y = torch.zeros(2, 2, device=x.device) + x.view(2, 2).T
        mine.add_index[1](y, 4)
        return y

    def back_and_forth(x):
        y = x.clone()
        mine.reverse[1](x, y, 4)
        x.copy_(y)

    def read_as_integers(x):
        y = torch.empty(4, dtype=torch.int32, device=x.device)
        mine.reverse[1](x.view(torch.int32), y, 4)
        return y

    return [
        lambda x: mine.reverse[1](x.clone(), x, 4),
        lambda x: mine.reverse[1](x + 0, x, 4),
        lambda x: mine.reverse[1](x[1:].clone(), x[:3], 3),
        lambda x: mine.reverse[1](x, x, 4),
        lambda x: mine.reverse[1](x[1:], x[:3], 3),
        lambda x: mine.reverse[1](x.detach(), x, 4),
        lambda x: mine.reverse[1](x.view(2, 2).T, x, 4),
        lambda x: mine.mix_both[1](x, x[1:], 3),
        lambda x: mine.add_index[1](x.view(torch.int32), 4),
        lambda x: mine.mix_both[1](x.view(torch.int32), x, 4),
        lambda x: mine.add_index[1](x[::3], 4),
        gaps,
        twins,
        transposed,
        back_and_forth,
        read_as_integers,
    ]


@pytest.mark.parametrize("on_results", [False, True])
@pytest.mark.parametrize("mode", ["static", "dynamic", "inference"])
def test_eagers_result(on_results, mode, mine, device):
    cases = launches(mine)

    def everything(vectors):
        results = []
        for case, vector in zip(cases, vectors, strict=True):
            x = vector * 3 if on_results else vector
            returned = case(x)
            results.append(x + 1 if returned is None else returned)
        return results

    def run(function):
        vectors = [torch.tensor([1.0, 2, 3, 4], device=device) for _ in cases]
        return [tensor.tolist() for tensor in (*function(vectors), *vectors)]

    with torch.inference_mode(mode == "inference"):
        compiled = torch.compile(everything, fullgraph=True, dynamic=mode == "dynamic")
        assert run(compiled) == run(everything)


def test_inputs_that_alias_only_in_a_later_call(mine, device):
    def function(x, y):
        mine.reverse[1](x, y, 3)

    compiled = torch.compile(function, fullgraph=True)
    compiled(torch.zeros(3, device=device), torch.zeros(3, device=device))
    got, want = (torch.tensor([1.0, 2, 3, 4], device=device) for _ in range(2))
    compiled(got[:3], got[:3])
    function(want[:3], want[:3])
    assert got.tolist() == want.tolist() == [3, 2, 3, 4]


def test_plain_launches_copy_nothing(mine, device):
    def function(x, cache):
        y = torch.empty_like(x)
        mine.reverse[1](x, y, 6)
        mine.mix_both[1](cache[0], cache[1], 3)
        mine.axpy[1](y, x, None, 2.0, 6, 8)
        return y

    tensors = torch.ones(2, 3, device=device), torch.ones(2, 3, device=device)
    _, (code,) = run_and_get_code(torch.compile(function, fullgraph=True), *tensors)
    assert code.count("launch_in_place.default(") == 3
    assert "_fused" not in code


def test_an_alias_that_cannot_be_explained_is_refused(mine, device):
    def function(x, y):
        mine.add_index[1](x, 3)
        mine.reverse[1](x, y, 3)

    compiled = torch.compile(function, fullgraph=True)
    compiled(torch.zeros(3, device=device), torch.zeros(3, device=device))
    both = torch.zeros(3, device=device)
    with pytest.raises(kiln.ArgumentError, match="reverse: two of its tensors share memory"):
        compiled(both[:], both[:])

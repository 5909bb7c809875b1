"""Every operator of the library against PyTorch."""

import inspect
import pickle

import pytest
import torch
import torch.nn.functional as F
from references import BLOCK_FORMATS, CASES, DIFFERENTIABLE, OPTIMISERS, QUANTISERS, assert_matches

import kiln.torch

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
ADDED_BY_KILN = "inplace", "out", "dtype", "precision"
# test_boundary.py has dropout_, which needs a seed.
IN_PLACE = [
    c
    for c in CASES
    if hasattr(kiln.torch, f"{c.name}_") and c.shapes[0] == (3, 4, 5) and c.name != "dropout"
]


def test_every_operator_has_a_reference():
    covered = {case.name for case in CASES} | QUANTISERS | BLOCK_FORMATS | OPTIMISERS
    assert covered == {n for n in kiln.ops.__all__ if not n.endswith("_")}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_values_and_gradients(case, dtype, device):
    tensors = case.tensors(device, dtype)
    assert_matches(case.function, case.reference, tensors, *case.arguments)
    if "fp8" not in case.name:
        assert case.function(*tensors, *case.arguments).dtype == dtype


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_first_and_second_derivatives(case, device):
    tensors = case.tensors(device, torch.float64)

    def function(*given):
        return case.function(*given, *case.arguments)

    assert torch.autograd.gradcheck(function, tensors, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_opcheck(case, device):
    torch.library.opcheck(case.op, case.op_arguments(case.tensors(device)))
    if case in IN_PLACE:
        tensors = [tensor.detach() for tensor in case.tensors(device)]
        op = getattr(torch.ops.kiln, f"{case.name}_").default
        torch.library.opcheck(op, (*tensors, *case.arguments))


@pytest.mark.parametrize("case", IN_PLACE, ids=str)
def test_in_place_forms(case, device):
    in_place = getattr(kiln.torch, f"{case.name}_")
    x, *rest = tensors = case.tensors(device)
    with torch.no_grad():
        target = x.clone()
        assert in_place(target, *rest, *case.arguments) is target
        assert torch.equal(target, case.function(x, *rest, *case.arguments))
    assert_matches(
        lambda x, *rest: in_place(x.clone(), *rest), case.reference, tensors, *case.arguments
    )


@pytest.mark.parametrize("case", CASES, ids=str)
def test_empty_tensors(case, device):
    tensors = case.tensors(device)
    tensors[0] = tensors[0][:0]
    if case.shapes[1:2] == case.shapes[:1]:
        tensors[1] = tensors[1][:0]
    assert_matches(case.function, case.reference, tensors, *case.arguments)


@pytest.mark.parametrize("name", [name for name in kiln.ops.__all__ if hasattr(F, name)])
def test_names_and_defaults_are_those_of_pytorch(name):
    theirs = getattr(F, name)
    declared = [
        (p.name, p.default)
        for p in inspect.signature(getattr(kiln.torch, name)).parameters.values()
    ]
    if inspect.isfunction(theirs):
        wanted = [(p.name, p.default) for p in inspect.signature(theirs).parameters.values()]
        if name in ("softmax", "log_softmax", "dropout", "cross_entropy"):
            # These lack some of PyTorch's arguments, and `dim` has a default of its own.
            added = "dim", "seed", "z_loss", "softcap", "dtype"
            assert {pair for pair in declared if pair[0] not in added} <= {*wanted}
        else:
            assert declared[: len(wanted)] == wanted
        return
    # Built-in functions have no signature, but take the same keywords.
    named = {
        n: 0.5 if d is inspect.Parameter.empty else d
        for n, d in declared[1:]
        if n not in ADDED_BY_KILN
    }
    if "weight" in named:
        named["weight"] = torch.randn((3, 5) if name == "linear" else 1)
    x = torch.randn(5)
    got = getattr(kiln.torch, name)(input=x.clone(), **named)
    torch.testing.assert_close(got, theirs(input=x.clone(), **named))


@pytest.mark.parametrize("case", [case for case in CASES if not case.arrange], ids=str)
def test_layers(case, device):
    (layer_type,) = [
        getattr(kiln.torch.nn, name)
        for name in kiln.torch.nn.__all__
        if name.lower() == case.name.replace("_", "")
    ]
    tensors = case.tensors(device)
    layer = layer_type(*case.arguments)
    if case.name == "prelu":
        layer = layer_type(4).to(device)
        layer.load_state_dict({"weight": tensors[1]})
    layer = pickle.loads(pickle.dumps(layer))
    got = layer(*tensors[: 1 if case.name == "prelu" else None])
    assert torch.equal(got.float(), case.function(*tensors, *case.arguments).float())
    assert isinstance(layer, getattr(torch.nn, layer_type.__name__, torch.nn.Module))


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize("shape", [(1024, 1024), (8, 8, 16)], ids=str)
def test_relu(shape, dtype, device):
    x = torch.randn(shape, device=device, dtype=dtype, requires_grad=True)
    assert_matches(kiln.torch.relu, F.relu, [x])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(
    "shape", [(1, 1), (128, 768), (4096, 2048), (1023, 777), (0, 128), (4, 0)], ids=str
)
def test_silu_mul(shape, dtype, device):
    pair = [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for _ in range(2)]
    assert_matches(kiln.torch.silu_mul, lambda gate, up: F.silu(gate) * up, pair)


@pytest.mark.parametrize("as_tensor", [False, True])
@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("slope", [0, 0.01, 0.2, 1.5])
def test_leaky_relu_in_place(slope, step, as_tensor, device):
    got = torch.randn(33, 70, device=device, dtype=torch.bfloat16)
    want = got.clone()
    view = got[:, ::step]
    given = torch.tensor(slope, device=device) if as_tensor else slope
    assert kiln.torch.leaky_relu_(view, negative_slope=given) is view
    F.leaky_relu_(want[:, ::step], slope)
    assert torch.equal(got, want)


def test_scalars_as_tensors(device):
    x = torch.randn(40, device=device, dtype=torch.float16, requires_grad=True)
    for beta in torch.tensor(2.0, device=device), torch.tensor(2.0, dtype=torch.float64):
        assert kiln.torch.softplus(x, beta).dtype == torch.float16
        assert_matches(
            lambda x, b=beta: kiln.torch.softplus(x, b, 3), lambda x: F.softplus(x, 2, 3), [x]
        )
    with pytest.raises(kiln.Error, match="'negative_slope' gets no gradient"):
        kiln.torch.leaky_relu(x, torch.tensor(0.5, device=device, requires_grad=True))
    with pytest.raises(
        kiln.Error, match="'negative_slope' takes a number, or a tensor with no dim"
    ):
        kiln.torch.leaky_relu(x, x.detach())

"""torch.func, forward-mode derivatives, and the other things that native operators allow."""

import pickle

import pytest
import torch
import torch.nn.functional as F
from references import DIFFERENTIABLE
from torch import func
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import kiln.torch

K = kiln.torch
SOURCE = """
KILN_FORMULA(unit, Value x) { return x * rsqrt(sum(x * x)); }
KILN_FORMULA(peak, Value x, Value w, Value b) { auto p = x * w; return max(p + b) + sum(p); }
KILN_ELEMENTWISE(affine, Value x, Value shift) { return 2 * x + shift; }
KILN_ELEMENTWISE_N(2, waves, Value x, Scalar rate) { return {sin(rate * x), round_to(x, f16)}; }
"""


@pytest.fixture(scope="module")
def inline():
    return K.load_inline(SOURCE)


def doubles(*shape, device="cpu"):
    return torch.randn(shape, device=device, dtype=torch.float64)


class Calls(TorchDispatchMode):
    """Counts the calls of Kiln's operators."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += function.namespace == "kiln"
        return function(*args, **kwargs or {})


@pytest.mark.slow
@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_tangents_and_gradients_of_each_sample(case, device):
    tensors = tuple(tensor.detach() for tensor in case.tensors(device, torch.float64))
    tangents = tuple(map(torch.randn_like, tensors))
    batch = torch.stack([tensors[0], tensors[0] / 2], -1)
    results = []
    for function in case.function, case.reference:

        def call(*given, function=function):
            return function(*given, *case.arguments)

        gradients = func.grad(lambda *given: call(*given).sin().sum(), tuple(range(len(tensors))))
        dims = (-1, *[None] * (len(tensors) - 1))
        each = torch.vmap(gradients, dims, randomness="same")(batch, *tensors[1:])
        results.append((func.jvp(call, tensors, tangents), each))
    torch.testing.assert_close(*results)


def test_transforms_nest(inline, device):
    x, v = doubles(2, 3, device=device), doubles(2, 3, device=device)
    transforms = [
        func.jacrev,
        func.jacfwd,
        lambda f: func.hessian(lambda x: f(x).sin().sum()),
        lambda f: func.grad(lambda x: func.grad(lambda y: f(y).sin().sum())(x).square().sum()),
        lambda f: lambda x: func.jvp(lambda y: func.jvp(f, (y,), (v,))[1], (x,), (v,)),
        lambda f: func.grad(lambda x: func.jvp(f, (x,), (v,))[1].sin().sum()),
        lambda f: func.grad(lambda x: torch.vmap(f)(x).sin().sum()),
        lambda f: lambda x: func.vjp(f, x)[1](v),
    ]
    for transform in transforms:
        want = transform(lambda x: F.normalize(x, dim=-1))(x)
        torch.testing.assert_close(transform(inline.unit)(x), want)


def test_dual_tensors(device):
    x, tangent, up = (doubles(5, device=device) for _ in range(3))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent)
        for got in K.silu_mul(dual, up), K.silu_mul_(dual.clone(), up):
            want = F.silu(dual) * up
            torch.testing.assert_close(*map(forward_ad.unpack_dual, (got, want)))
        assert forward_ad.unpack_dual(K.silu(x)).tangent is None
        with pytest.raises(kiln.ArgumentError, match="'alpha' takes no tangent"):
            K.elu(x, dual[0])


def test_forward_mode_over_a_backward(inline):
    x, bias = doubles(2, 3).requires_grad_(), doubles(3).requires_grad_()
    checks = {"check_fwd_over_rev": True, "fast_mode": True}
    assert torch.autograd.gradgradcheck(lambda x: inline.unit(K.tanh(x * 1)), x, **checks)
    assert torch.autograd.gradgradcheck(K.bias_gelu, (x, bias), **checks)
    assert torch.autograd.gradcheck(K.bias_gelu, (x, bias), check_forward_ad=True)


def test_in_place_under_a_transform():
    x = doubles(2, 3)
    got = func.grad(lambda x: torch.vmap(lambda row: K.silu_(row * 1))(x).sum())(x)
    torch.testing.assert_close(got, func.grad(lambda x: F.silu(x).sum())(x))


def test_vmap_is_one_call(inline):
    x, bias, target = doubles(4, 3, 5), doubles(4, 5), torch.randint(5, (4, 3))
    cases = [
        (K.bias_gelu, (1, None), (x, bias[0])),
        (K.bias_gelu, (None, 0), (x, bias)),
        (K.prelu, (0, None), (x, bias[0])),
        (inline.unit, (2,), (x,)),
        (inline.unit, (0,), (x[0, 0],)),
        (lambda x: inline.unit(x, dim=0), (0,), (x,)),
        (lambda x: inline.unit(x, dim=None), (1,), (x,)),
        (lambda x: K.softmax(x, 0), (0,), (x,)),
        (lambda x, w: K.rms_norm(x, 5, w), (0, None), (x, bias[0])),
        (K.linear, (0, None), (x, bias)),
        (K.matmul, (0, None), (x[0, :2, :3], x)),
        (lambda x, t: K.cross_entropy(x, t, reduction="none"), (0, 0), (x, target)),
        (lambda x, alpha: K.elu(x, alpha), (None, 0), (x, bias[0])),
    ]
    for function, dims, tensors in cases:
        size = next(t.shape[d] for t, d in zip(tensors, dims, strict=True) if d is not None)
        samples = [
            [t if d is None else t.select(d, i) for t, d in zip(tensors, dims, strict=True)]
            for i in range(size)
        ]
        with Calls() as calls:
            got = torch.vmap(function, dims)(*tensors)
        assert calls.count == 1, (function, dims)
        torch.testing.assert_close(got, torch.stack([function(*sample) for sample in samples]))


def test_vmap_calls_each_sample_if_one_call_would_differ():
    x, target = doubles(3, 3, 3), torch.randint(3, (3, 3))
    for function in K.cross_entropy, lambda x, _: K.dropout(x, seed=1):
        want = torch.stack([*map(function, x, target)])
        torch.testing.assert_close(torch.vmap(function)(x, target), want)


def test_a_formula_that_reads_nothing_saves_nothing(inline):
    x, shift = doubles(2, 3).requires_grad_(), doubles(3).requires_grad_()
    h = x * 1
    h += inline.affine(h, shift)
    gradients = torch.autograd.grad(h.sum(), [x, shift])
    assert [gradient.unique().tolist() for gradient in gradients] == [[3], [2]]


def test_a_maximum_finds_its_element_although_the_backward_rounds_otherwise(inline, device):
    x, w, b = (torch.randn(64, 128, device=device, requires_grad=True) for _ in range(3))
    (gradient,) = torch.autograd.grad(inline.peak(x, w, b).sum(), b)
    assert gradient.sum(1).tolist() == [1] * 64


def test_dtype(inline, device):
    x = torch.randn(3, 5, device=device, dtype=torch.bfloat16, requires_grad=True)
    got, want = inline.unit(x, dim=0, dtype=torch.float32), F.normalize(x.float(), dim=0)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in (got, want)))
    with torch.no_grad():
        assert K.relu([x], dtype=torch.float16)[0].dtype == torch.float16
    assert kiln.ops.relu(x.detach().cpu().float().numpy(), dtype="f16").dtype == "float16"
    with pytest.raises(kiln.ArgumentError, match="'dtype' needs one of Kiln's dtypes"):
        K.relu(x, dtype=torch.cfloat)


def test_out_is_resized_if_empty_and_is_seen_by_a_mode():
    x, out = torch.tensor([-1.0, 2.0]), torch.empty(0)
    assert K.relu(x, out=out) is out and out.tolist() == [0, 2]
    with Calls() as calls:
        assert K.relu(-x, out=out).tolist() == [1, 0]
        with pytest.raises(kiln.ArgumentError, match=r"'out' has the shape \[3\]"):
            K.relu(x, out=torch.empty(3))
    assert calls.count == 2


@pytest.mark.slow
def test_out_and_dtype_under_torch_compile(inline, device):
    def call(x, out):
        inline.unit(x, out=out)
        return K.silu(x, dtype=torch.float64)

    x = torch.randn(3, 5, device=device)
    out = torch.empty_like(x)
    got = torch.compile(call, fullgraph=True)(x, out)
    torch.testing.assert_close((got, out), (call(x, x.clone()), F.normalize(x)))


@pytest.mark.slow
def test_a_float_that_changes_is_compiled_twice_at_most(inline, device):
    def call(x, rate):
        return K.leaky_relu(x, rate), *inline.waves(x, rate)

    x = torch.randn(9, device=device, dtype=torch.bfloat16, requires_grad=True)
    compiled = torch.compile(call, fullgraph=True)
    compiled(x, 0.1), compiled(x, 0.2)
    with torch.compiler.set_stance("fail_on_recompile"):
        for rate in 0.3, 1.7, -2.5:
            got, want = compiled(x, rate), call(x, rate)
            torch.testing.assert_close(got, want)
            torch.testing.assert_close(*(torch.autograd.grad(sum(y).sum(), x) for y in (got, want)))


def test_products_are_counted():
    x, weight = torch.randn(2, 3, 8, requires_grad=True), torch.randn(5, 8, requires_grad=True)
    product = 2 * 6 * 8 * 5
    steps = {
        3: lambda: K.linear(x, weight).sum().backward(),
        2: lambda: K.matmul(x, weight.detach().T).sum().backward(),
        4: lambda: K.linear(x, weight, K.relu).sum().backward(),
        1: torch.inference_mode()(lambda: torch.ops.kiln.linear(x, weight)),
    }
    for count, step in steps.items():
        with FlopCounterMode(display=False) as counter:
            step()
        assert counter.get_total_flops() == count * product


def test_the_profiler_names_each_operator_once(mine):
    x = torch.randn(4, requires_grad=True)
    with torch.profiler.profile() as profile:
        K.silu(x).sum().backward()
        K.gelu(x.detach())
        torch.ops.kiln.mish(x.detach())
        K.relu([x.detach()])
    names = [event.name for event in profile.events() if event.name.startswith("kiln::")]
    assert names == [f"kiln::{name}" for name in ("silu", "silu_backward", "gelu", "mish", "relu")]


def test_inline_source_is_built_once_and_can_be_pickled(inline):
    assert K.load_inline("\N{BYTE ORDER MARK}" + SOURCE) is inline
    assert pickle.loads(pickle.dumps(inline)) is inline


@pytest.mark.slow
def test_a_mistake_in_inline_source_has_its_line():
    with pytest.raises(kiln.Error, match="<inline>:2"):
        K.load_inline("\nKILN_ELEMENTWISE(wrong, Value x) { return y; }")

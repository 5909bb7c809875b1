"""PyTorch's pointwise OpInfos, against the formulas of inputs/pointwise.cpp and the library's."""

import functools
import itertools
import math
import pathlib

import pytest
import torch

import kiln.torch

pytestmark = pytest.mark.slow

POLYNOMIALS = [
    *(f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"),
    *("hermite_polynomial_h", "hermite_polynomial_he"),
    *("laguerre_polynomial_l", "legendre_polynomial_p"),
]
LEFT_OUT = {
    "They take or give complex numbers.": [
        *("complex", "polar", "imag", "silu.complex", "cdouble", "cfloat", "chalf")
    ],
    "They test PyTorch's own compiler of CUDA source.": [
        *("jiterator_unary", "jiterator_binary", "jiterator_binary_return_by_ref")
    ],
    "It draws from PyTorch's generator.": ["rrelu"],
    "They need long series, which Kiln has no function for.": [
        *("igamma", "igammac", "zeta", "airy_ai")
    ],
    "Each element has a degree of its own, and so a loop of its own length.": POLYNOMIALS,
}

ALIASES = {
    **dict.fromkeys(["conj", "conj_physical", "real"], "positive"),
    **{f"modified_bessel_{kind}": f"bessel_{kind}" for kind in ("i0", "i1", "k0", "k1")},
    **{f"scaled_modified_bessel_{kind}": f"bessel_{kind}e" for kind in ("k0", "k1")},
    **{kind: f"bessel_{kind}" for kind in ("i0", "i1", "i0e", "i1e")},
    "max": "maximum",
    "min": "minimum",
    "sgn": "sign",
}
REVERSED = {
    "__radd__": "add",
    "__rand__": "bitwise_and",
    "__rdiv__": "true_divide",
    "__rmod__": "remainder",
    "__rmul__": "mul",
    "__ror__": "bitwise_or",
    "__rpow__": "pow",
    "__rsub__": "sub",
    "__rxor__": "bitwise_xor",
    "rsub": "sub",
}
CASTS = {
    **{
        name: getattr(torch, name)
        for name in ["bfloat16", "bool", "double", "float", "half", "int", "long", "short"]
    },
    "byte": torch.uint8,
    "char": torch.int8,
}
EDGES = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -2.5, 1e-30, -1e-30, 30, -30]
EDGES += [math.inf, -math.inf, math.nan]
INTEGER_EDGES = [0, 1, -1, 2, -2, 12, 63, 64, -90, 2**31, 2**62]


@functools.cache
def op_infos():
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

    return {
        op.full_name.removeprefix("nn.functional.").removeprefix("special."): op
        for op in op_db
        if isinstance(op, (UnaryUfuncInfo, BinaryUfuncInfo))
    }


def reproduced():
    left_out = {*itertools.chain(*LEFT_OUT.values())}
    return [name for name in op_infos() if name not in left_out]


@pytest.fixture(scope="module")
def formulas():
    return kiln.torch.load(pathlib.Path(__file__).parent / "inputs/pointwise.cpp")


def counterpart(formulas, info):
    name = info.name.rpartition(".")[2]
    if info.name.startswith("nn.functional.") and not hasattr(formulas, f"as_{name}"):
        return getattr(kiln.torch, name)
    if name in CASTS:
        return lambda x, memory_format=None: formulas.as_cast(x, CASTS[name])
    if name in REVERSED:
        return lambda x, y, **named: getattr(formulas, f"as_{REVERSED[name]}")(y, x, **named)
    return getattr(formulas, f"as_{ALIASES.get(name, name)}")


def calls(info, device, dtype):
    """PyTorch's samples, and then the edges with the options of each different sample."""
    is_binary = hasattr(info, "rhs_make_tensor_kwargs")
    edges = torch.tensor(EDGES if dtype.is_floating_point else INTEGER_EDGES, dtype=dtype)
    if info.name in CASTS and not CASTS[info.name].is_floating_point:
        # C++ leaves it undefined what a float becomes that the integer cannot hold.
        edges = edges[(edges > -1) & edges.isfinite()]
    at_edges = torch.cartesian_prod(edges, edges).unbind(1) if is_binary else (edges,)
    further = {}
    for sample in info.sample_inputs(device, dtype):
        if is_binary and not isinstance(sample.args[0], torch.Tensor):
            sample.args = (sample.input.new_tensor(sample.args[0]),)
        yield (sample.input, *sample.args), sample.kwargs, False
        rest = sample.args[is_binary:]
        if not any(isinstance(a, torch.Tensor) for a in (*rest, *sample.kwargs.values())):
            named = {key: value for key, value in sample.kwargs.items() if key != "memory_format"}
            further[repr((rest, named))] = rest, named
    for rest, named in further.values():
        yield (*(x.to(device) for x in at_edges), *rest), named, True


def at_fault(name, x, y=None):
    """The edges at which PyTorch's result is wrong, or differs between its own code paths."""
    if name in ("clamp_max", "clamp_min", "fmax", "fmin", "max", "maximum", "min", "minimum"):
        return (x == 0) & (y == 0) & (x.signbit() != y.signbit())
    if name in ("relu", "relu6", "hardtanh") and x.is_cuda:  # On a CPU it keeps the sign.
        return (x == 0) & x.signbit()
    if name == "polygamma":  # It has finite values at the poles.
        return x.isinf() | ((x < 0) & (x == x.round()))
    if name.endswith(("i1", "i1e")):  # They are odd, but it gives 0 for -0.
        return x.isinf() | ((x == 0) & x.signbit())
    if name.endswith(("i0", "j0", "j1", "y0", "y1")):  # It has NaN for the limits.
        return x.isinf()
    if name in ("mvlgamma", "rsqrt"):  # Its slope at -0 is that at 0.
        return (x == 0) & x.signbit()
    return False


def evaluate(function, arguments, named, differentiable, dtype=None):
    """The results, and then the gradients."""

    def prepare(value):
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            tensors.append(value.to(dtype, copy=True).requires_grad_(differentiable))
            return tensors[-1]
        return value

    tensors = []
    results = function(*map(prepare, arguments), **{k: prepare(v) for k, v in named.items()})
    results = results if isinstance(results, tuple) else (results,)
    if not differentiable:
        return results, ()
    upstream = torch.arange(results[0].numel()).remainder(5).add(0.5).view(results[0].shape)
    return results, torch.autograd.grad(
        results[0], tensors, upstream.to(results[0]), materialize_grads=True
    )


def agrees(name, got, want, exact, rtol):
    """PyTorch's f32 result may be further from its f64 one than Kiln's is, so either will do."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    tolerances = {torch.float32: (rtol, 1e-5), torch.float64: (1e-7, 1e-7)}
    if name.startswith(("bessel_j", "bessel_y")):
        tolerances[torch.float64] = 0, 1e-5  # As PyTorch's own test has it.
    tolerance = tolerances.get(got.dtype, (0, 0))
    return torch.isclose(got, want, *tolerance, equal_nan=True) | torch.isclose(
        got, exact.to(got.dtype), *tolerance
    )


def test_at_least_170_of_the_201_are_reproduced():
    assert {*itertools.chain(*LEFT_OUT.values())} <= {*op_infos()}
    assert len(op_infos()) >= 201
    assert len(reproduced()) >= 170


@pytest.mark.parametrize("name", reproduced())
def test_values_and_gradients(name, formulas, device):
    info = op_infos()[name]
    short = info.name.rpartition(".")[2]
    supported = info.supported_dtypes("cpu")
    for dtype in [d for d in (torch.float32, torch.float64) if d in supported] or [torch.int64]:
        differentiable = info.supports_autograd and dtype.is_floating_point
        for arguments, named, is_edges in calls(info, device, dtype):
            call = arguments, named, differentiable
            got = evaluate(counterpart(formulas, info), *call)
            want, exact = evaluate(info.op, *call), evaluate(info.op, *call, torch.float64)
            excused = is_edges and at_fault(short, *arguments[:2])
            for a, b, c in zip(got[0], want[0], exact[0], strict=True):
                has_sign = (a != 0) | (b != 0) | (a.signbit() == b.signbit())
                assert ((agrees(short, a, b, c, 1.3e-6) & has_sign) | excused).all(), (call, a, b)
            for a, b, c in zip(got[1], want[1], exact[1], strict=True):
                # At the edges, a NaN has no slope, and PyTorch often has none where Kiln does.
                has_none = is_edges and want[0][0].isnan() | b.isnan()
                assert (agrees(short, a, b, c, 1e-5) | excused | has_none).all(), (call, a, b)


def test_a_cast_to_e8m0_is_that_of_pytorch(formulas, device):
    x = torch.randint(-(2**31), 2**31, (50_000,), device=device).int().view(torch.float32)
    x[:6] = torch.tensor([0, 1.5, 3, 2**-127, 1.5 * 2**-127, torch.inf])
    scales = formulas.as_cast(x, torch.float8_e8m0fnu)
    assert torch.equal(scales.view(torch.uint8), x.to(scales.dtype).view(torch.uint8))

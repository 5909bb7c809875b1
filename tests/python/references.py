"""What each operator of the library computes, in plain PyTorch, and arguments for it."""

import dataclasses
from collections.abc import Callable

import torch
import torch.nn.functional as F

import kiln.torch


@dataclasses.dataclass
class Case:
    name: str
    reference: Callable
    shapes: tuple = ((3, 4, 5),)
    arguments: tuple = ()
    differentiable: bool = True
    # For an operator whose tensors do not all come first: its arguments, given the tensors.
    arrange: Callable | None = None

    def __str__(self):
        return "-".join([self.name, *map(str, self.arguments)])

    @property
    def function(self):
        function = getattr(kiln.torch, self.name)
        if self.arrange is None:
            return function
        return lambda *tensors: single(function(*self.arrange(*tensors)))

    @property
    def op(self):
        return getattr(torch.ops.kiln, self.name).default

    def op_arguments(self, tensors):
        """`torch.ops.kiln` takes a normalised shape as its length."""
        given = self.arrange(*tensors) if self.arrange else (*tensors, *self.arguments)
        return tuple(len(a) if isinstance(a, tuple) else a for a in given)

    def tensors(self, device, dtype=torch.float32):
        made = [3 * torch.randn(shape, device=device, dtype=dtype) for shape in self.shapes]
        if self.name == "add_rms_norm":
            # Their sum is then exact in every dtype, as it is in the reference.
            made = [(8 * tensor).round() / 8 for tensor in made]
        if self.name.endswith("divergence"):
            made = [F.log_softmax(tensor, -1) for tensor in made]
        return [tensor.requires_grad_(self.differentiable) for tensor in made]


def single(result):
    return torch.stack(result) if isinstance(result, tuple) else result


def arranged(name, reference, shapes, arrange):
    return Case(
        name, lambda *tensors: single(reference(*arrange(*tensors))), shapes, arrange=arrange
    )


def add_rms_norm(x, residual, *rest):
    return F.rms_norm(x + residual, *rest), x + residual


def rotary_embedding(x, cos, sin, split="halves"):
    a, b = x.chunk(2, -1) if split == "halves" else (x[..., 0::2], x[..., 1::2])
    pair = a * cos - b * sin, a * sin + b * cos
    return torch.cat(pair, -1) if split == "halves" else torch.stack(pair, -1).flatten(-2)


def dropout(x, p, training, seed):
    """Kiln's own mask, which the C++ tests compare with Philox."""
    return x * (kiln.torch.dropout(torch.ones_like(x), p, training, seed) != 0) / (1 - p)


def targets_for(x):
    """Classes in turn, of which 1 is ignored."""
    rest = (x.shape[0], x.shape[2])
    return torch.arange(rest[0] * rest[1], device=x.device).remainder(x.shape[1]).view(rest)


def cross_entropy(x, target, ignore_index, reduction):
    return F.cross_entropy(x, target, ignore_index=ignore_index, reduction=reduction)


def clamped_swiglu(gate, up, alpha=1.702, limit=7.0):
    gate = gate.clamp(max=limit)
    return gate * torch.sigmoid(alpha * gate) * (up.clamp(-limit, limit) + 1)


def gelu_mul(gate, up, approximate="none"):
    return F.gelu(gate, approximate=approximate) * up


def from_one_tensor(gated):
    def reference(x, split="halves", *rest):
        pair = x.chunk(2, -1) if split == "halves" else (x[..., 0::2], x[..., 1::2])
        return gated(*pair, *rest)

    return reference


def to_fp8(x, scale, dtype=torch.float8_e4m3fn):
    limit = torch.finfo(dtype).max
    return (x / scale).clamp(-limit, limit).to(dtype)


def standardised(x):
    return F.layer_norm(x, x.shape[-1:], eps=1e-6)


def kl_divergence(x, target, log_target):
    return F.kl_div(x, target, reduction="none", log_target=log_target).sum(-1, keepdim=True)


def js_divergence(x, target, beta):
    mixture = (beta * target.exp() + (1 - beta) * x.exp()).log()
    return beta * kl_divergence(mixture, target, True) + (1 - beta) * kl_divergence(
        mixture, x, True
    )


PAIR = ((3, 4, 5), (3, 4, 5))
BIASED = ((3, 4, 5), (5,))
PACKED = ((3, 4, 10),)
PLAIN = "relu relu6 leaky_relu hardtanh hardsigmoid hardswish hardshrink softshrink sigmoid"
PLAIN += " logsigmoid tanh tanhshrink softsign softplus elu selu celu silu mish gelu"

CASES = [
    *[Case(name, getattr(F, name)) for name in PLAIN.split()],
    Case("leaky_relu", F.leaky_relu, arguments=(0.2,)),
    Case("hardtanh", F.hardtanh, arguments=(-0.5, 2.0)),
    Case("softplus", F.softplus, arguments=(2.0, 3.0)),
    Case("threshold", F.threshold, arguments=(0.5, -2.0)),
    Case("gelu", lambda x, form: F.gelu(x, approximate=form), arguments=("tanh",)),
    Case("prelu", F.prelu, ((3, 4, 5), (4,))),
    Case("exp", torch.exp),
    Case("squared_relu", lambda x: F.relu(x) ** 2),
    Case("gelu_tanh", lambda x: F.gelu(x, approximate="tanh")),
    Case("swish", lambda x, beta: x * torch.sigmoid(beta * x), arguments=(1.5,)),
    Case("quick_gelu", lambda x: x * torch.sigmoid(1.702 * x)),
    Case("silu_mul", lambda gate, up: F.silu(gate) * up, PAIR),
    Case("relu_mul", lambda gate, up: F.relu(gate) * up, ((3, 1, 5), (4, 1))),
    Case("gelu_mul", gelu_mul, PAIR),
    Case("clamped_swiglu", clamped_swiglu, PAIR),
    Case("bias_relu", lambda x, bias: F.relu(x + bias), BIASED),
    Case("bias_gelu", lambda x, bias: F.gelu(x + bias), BIASED),
    Case("bias_silu", lambda x, bias: F.silu(x + bias), BIASED),
    Case("silu_and_mul", from_one_tensor(lambda gate, up: F.silu(gate) * up), PACKED),
    Case("relu_and_mul", from_one_tensor(lambda gate, up: F.relu(gate) * up), PACKED),
    Case("gelu_and_mul", from_one_tensor(gelu_mul), PACKED, ("interleaved", "tanh")),
    Case("clamped_swiglu_and_mul", from_one_tensor(clamped_swiglu), PACKED),
    Case("softmax", F.softmax, arguments=(-1,)),
    Case("softmax", F.softmax, arguments=(1,)),
    Case("log_softmax", F.log_softmax, arguments=(-1,)),
    Case("sum", torch.sum, arguments=(1,)),
    Case("max", torch.amax, arguments=(-1, True)),
    Case("mean", torch.mean, arguments=(1,)),
    Case("variance", lambda x, dim, keepdim: x.var(dim, keepdim=keepdim), arguments=(-1, True)),
    Case("logsumexp", torch.logsumexp, arguments=(-1,)),
    Case("gemma_rms_norm", lambda x, weight: F.rms_norm(x, [5], 1 + weight, 1e-6), BIASED),
    Case("l2_normalise", lambda x, eps, dim: F.normalize(x, dim=dim), arguments=(1e-12, 1)),
    Case(
        "modulated_layer_norm",
        lambda x, scale, shift: standardised(x) * (1 + scale) + shift,
        ((3, 4, 5), (4, 1), (5,)),
    ),
    Case(
        "masked_softmax",
        lambda x, mask, scale: F.softmax(x * scale + mask, -1),
        ((3, 4, 5), (4, 5)),
        (0.5,),
    ),
    Case("kl_divergence", kl_divergence, PAIR, (True,)),
    Case("js_divergence", js_divergence, PAIR, (0.25,)),
    arranged("group_norm", F.group_norm, ((3, 4, 5), (4,), (4,)), lambda x, w, b: (x, 2, w, b)),
    Case("rotary_embedding", rotary_embedding, ((3, 4, 10), (4, 5), (4, 5))),
    Case("rotary_embedding", rotary_embedding, ((3, 4, 10), (5,), (5,)), ("interleaved",)),
    arranged("layer_norm", F.layer_norm, (*BIASED, (5,)), lambda x, w, b: (x, (5,), w, b)),
    arranged("layer_norm", F.layer_norm, BIASED[:1], lambda x: (x, (4, 5))),
    arranged("rms_norm", F.rms_norm, BIASED, lambda x, w: (x, (5,), w, 1e-5)),
    arranged("add_rms_norm", add_rms_norm, (*PAIR, (5,)), lambda x, r, w: (x, r, (5,), w, 1e-5)),
    arranged(
        "dropout",
        dropout,
        BIASED[:1],
        lambda x: (x, 0.25, True, torch.full((), 7, device=x.device)),
    ),
    arranged("cross_entropy", cross_entropy, BIASED[:1], lambda x: (x, targets_for(x), 1, "mean")),
    arranged("cross_entropy", cross_entropy, BIASED[:1], lambda x: (x, targets_for(x), 1, "none")),
    Case("matmul", torch.matmul, ((3, 4, 5), (5, 2))),
    arranged("linear", F.linear, ((3, 4, 5), (2, 5), (2,)), lambda x, w, b: (x, w, b)),
    arranged("linear", F.linear, ((3, 4, 5), (2, 5)), lambda x, w: (x, w)),
    Case("from_fp8", lambda x, scale, dtype: x * scale, BIASED, (torch.float64,)),
    Case("to_fp8", to_fp8, ((3, 4, 5), ()), (torch.float8_e5m2,), differentiable=False),
]
# test_reducing.py has these, whose outputs differ in dtype and shape.
QUANTISERS = {"quantise", "add_rms_norm_quantise", "silu_mul_quantise", "silu_and_mul_quantise"}
# test_block_formats.py and test_lists.py have these.
BLOCK_FORMATS = {"quantise_mx", "quantise_nvfp4", "nvfp4_scale"}
BLOCK_FORMATS |= {"dequantise", "dequantise_mx", "dequantise_nvfp4"}
OPTIMISERS = {"adamw", "adamw_master", "adamw_stochastic", "sgd_momentum", "lion", "moving_average"}
OPTIMISERS |= {"adamw_amsgrad", "sgd", "global_norm", "clipping_scale"}
DIFFERENTIABLE = [case for case in CASES if case.differentiable]


def with_gradients(function, tensors, *arguments):
    """The result, and the gradients for an upstream gradient that depends only on its shape."""
    result = function(*tensors, *arguments)
    if not result.requires_grad:
        return [result]
    upstream = torch.arange(result.numel(), device=result.device).remainder(7) - 3
    upstream = upstream.reshape(result.shape).to(result.dtype)
    return [result, *torch.autograd.grad(result, tensors, upstream)]


def assert_matches(function, reference, tensors, *arguments):
    """Compares with the reference in f64, at PyTorch's default tolerance for the inputs' dtype."""
    exact = [tensor.detach().double().requires_grad_(tensor.requires_grad) for tensor in tensors]
    got = with_gradients(function, tensors, *arguments)
    want = with_gradients(reference, exact, *arguments)
    assert len(got) == len(want)
    assert [gradient.dtype for gradient in got[1:]] == [t.dtype for t in tensors[: len(got) - 1]]
    for actual, expected in zip(got, want, strict=True):
        if actual.element_size() == 1:
            assert actual.dtype == expected.dtype
            assert torch.equal(actual.float(), expected.float())
        else:
            dtype = tensors[0].dtype
            torch.testing.assert_close(actual.to(dtype), expected.to(dtype), equal_nan=True)

"""Each operator's inputs, and its code in Kiln, PyTorch and Liger."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

import kiln.torch
from sweep.case import Case

Function: TypeAlias = Callable[..., Any]
EPS = 1e-5
GROUPS = 32


class Operator(NamedTuple):
    inputs: Callable[[], list[Tensor]]
    kiln: Function
    pytorch: Function
    liger: Function | None = None


def liger(name: str, arrange: Function = lambda *inputs: inputs) -> Function:
    """A function of Liger's, whose arguments `arrange` makes from the inputs."""
    module = "liger_kernel.transformers.functional"
    return lambda *inputs: getattr(importlib.import_module(module), name)(*arrange(*inputs))


def along_a_dimension(case: Case) -> Operator:
    ours = getattr(kiln.torch, case.operator)
    peer = getattr(torch, {"max": "amax", "variance": "var"}.get(case.operator, case.operator))
    return Operator(
        lambda: [case.large()],
        lambda x: ours(x, case.dim),
        lambda x: peer(x, case.dim),
        liger("liger_softmax") if (case.operator, case.dim) == ("softmax", -1) else None,
    )


def norm(case: Case) -> Operator:
    width = case.shape[-1]
    ours, peer = (getattr(module, case.operator) for module in (kiln.torch, F))
    num_vectors = 2 if case.operator == "layer_norm" else 1
    return Operator(
        lambda: [case.large(), *(case.plain(width) for _ in range(num_vectors))],
        lambda x, *vectors: ours(x, (width,), *vectors, eps=EPS),
        lambda x, *vectors: peer(x, (width,), *vectors, eps=EPS),
        liger("liger_" + case.operator, lambda *inputs: (*inputs, EPS)),
    )


def add_rms_norm(case: Case) -> Operator:
    def pytorch(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return F.rms_norm(total, weight.shape, weight, EPS), total

    return Operator(
        lambda: [case.large(), case.large(), case.plain(case.shape[-1])],
        lambda x, residual, weight: kiln.torch.add_rms_norm(x, residual, weight.shape, weight, EPS),
        pytorch,
        liger("liger_fused_add_rms_norm", lambda *inputs: (*inputs, EPS)),
    )


def group_norm(case: Case) -> Operator:
    channels = case.shape[1]
    return Operator(
        lambda: [case.large(), case.plain(channels), case.plain(channels)],
        lambda x, weight, bias: kiln.torch.group_norm(x, GROUPS, weight, bias, EPS),
        lambda x, weight, bias: F.group_norm(x, GROUPS, weight, bias, EPS),
        liger("liger_group_norm", lambda *inputs: (*inputs, channels, GROUPS, EPS)),
    )


def cross_entropy(case: Case) -> Operator:
    batch, classes, *rest = case.shape
    return Operator(
        lambda: [case.large(), torch.randint(classes, (batch, *rest))],
        kiln.torch.cross_entropy,
        lambda x, target: F.cross_entropy(x, target),
        None if rest else liger("liger_cross_entropy"),
    )


def silu_mul(case: Case) -> Operator:
    return Operator(
        lambda: [case.large(is_last=False), case.large()],
        kiln.torch.silu_mul,
        lambda gate, up: F.silu(gate) * up,
        liger("liger_swiglu"),
    )


def gated(case: Case) -> Operator:
    is_silu = case.operator == "silu_and_mul"
    ours = getattr(kiln.torch, case.operator)

    def pytorch(x: Tensor) -> Tensor:
        gate, up = x.chunk(2, -1)
        return (F.silu(gate) if is_silu else F.gelu(gate, approximate="tanh")) * up

    return Operator(
        lambda: [case.large()],
        ours if is_silu else lambda x: ours(x, approximate="tanh"),
        pytorch,
        liger("liger_swiglu" if is_silu else "liger_geglu", lambda x: x.chunk(2, -1)),
    )


def bias_gelu(case: Case) -> Operator:
    return Operator(
        lambda: [case.large(), case.plain(case.shape[-1])],
        kiln.torch.bias_gelu,
        lambda x, bias: F.gelu(x + bias),
    )


def prelu(case: Case) -> Operator:
    return Operator(
        lambda: [case.large(), case.plain(case.shape[1])],
        kiln.torch.prelu,
        lambda x, weight: F.prelu(x, weight),
    )


def linear(case: Case) -> Operator:
    m, n, k = case.shape
    return Operator(
        lambda: [case.plain(m, k), case.plain(n, k)],
        kiln.torch.linear,
        lambda x, weight: F.linear(x, weight),
    )


OPERATORS: dict[str, Callable[[Case], Operator]] = {
    **dict.fromkeys(
        ["softmax", "log_softmax", "sum", "mean", "max", "variance", "logsumexp"], along_a_dimension
    ),
    **dict.fromkeys(["rms_norm", "layer_norm"], norm),
    **dict.fromkeys(["silu_and_mul", "gelu_and_mul"], gated),
    **{
        define.__name__: define
        for define in (add_rms_norm, group_norm, cross_entropy, silu_mul, bias_gelu, prelu, linear)
    },
}

"""Elementwise twins with much arithmetic: activations, and an optimiser's step."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from twins.declaring import Problem, Size, flat, pdl_prologue, twin


@triton.jit
def soft_cap(
    x: tl.tensor, y: tl.tensor, n: tl.tensor, cap: tl.tensor, BLOCK: tl.constexpr, PDL: tl.constexpr
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    v = tl.load(x + o, mask).to(tl.float32)
    tl.store(y + o, cap * (2 * tl.sigmoid(2 * v / cap) - 1), mask)


@twin(soft_cap)
def soft_cap_problem(size: Size) -> Problem:
    n = size.count()
    y = size.output(n)
    return flat(n, (size.input(n).mul_(10), y, n, 30.0), y)


@triton.jit
def erf_gelu(
    x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, PDL: tl.constexpr
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    v = tl.load(x + o, mask).to(tl.float32)
    tl.store(y + o, 0.5 * v * (1 + tl.erf(v * 0.7071067811865476)), mask)


@twin(erf_gelu)
def erf_gelu_problem(size: Size) -> Problem:
    n = size.count()
    y = size.output(n)
    return flat(n, (size.input(n), y, n), y)


@triton.jit
def softplus_mish(
    x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, PDL: tl.constexpr
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    v = tl.load(x + o, mask).to(tl.float32)
    softplus = tl.where(v > 20, v, libdevice.log1p(tl.exp(v)))
    tl.store(y + o, v * libdevice.tanh(softplus), mask)


@twin(softplus_mish)
def softplus_mish_problem(size: Size) -> Problem:
    n = size.count()
    y = size.output(n)
    return flat(n, (size.input(n), y, n), y)


@triton.jit
def from_polar(
    radius: tl.tensor,
    angle: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    r = tl.load(radius + o, mask).to(tl.float32)
    a = tl.load(angle + o, mask).to(tl.float32)
    tl.store(x + o, r * tl.cos(a), mask)
    tl.store(y + o, r * tl.sin(a), mask)


@twin(from_polar)
def from_polar_problem(size: Size) -> Problem:
    n = size.count()
    x, y = size.output(n), size.output(n)
    return flat(n, (size.input(n), size.input(n).mul_(3), x, y, n), x, y)


@triton.jit
def direction_cosine(
    x: tl.tensor,
    y: tl.tensor,
    cosine: tl.tensor,
    n: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    u = tl.load(x + o, mask)
    v = tl.load(y + o, mask)
    tl.store(cosine + o, u / (tl.sqrt(u * u + v * v) + eps), mask)


@twin(direction_cosine)
def direction_cosine_problem(size: Size) -> Problem:
    """Takes a square root and divides in f32, by a divisor that differs for each element."""
    n = size.count()
    x, y = size.input(n, dtype=torch.float32), size.input(n, dtype=torch.float32)
    cosine = size.output(n, dtype=torch.float32)
    return flat(n, (x, y, cosine, n, 1e-8), cosine)


@triton.jit
def adamw_step(
    weight: tl.tensor,
    grad: tl.tensor,
    mean: tl.tensor,
    variance: tl.tensor,
    n: tl.tensor,
    rate: tl.tensor,
    beta1: tl.tensor,
    beta2: tl.tensor,
    eps: tl.tensor,
    decay: tl.tensor,
    correction1: tl.tensor,
    correction2: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    w = tl.load(weight + o, mask)
    g = tl.load(grad + o, mask).to(tl.float32)
    m = beta1 * tl.load(mean + o, mask) + (1 - beta1) * g
    v = beta2 * tl.load(variance + o, mask) + (1 - beta2) * g * g
    update = m / correction1 / (tl.sqrt(v / correction2) + eps)
    tl.store(weight + o, w * (1 - rate * decay) - rate * update, mask)
    tl.store(mean + o, m, mask)
    tl.store(variance + o, v, mask)


@twin(adamw_step)
def adamw_step_problem(size: Size) -> Problem:
    """The weights and the moments are f32, and the gradient is bf16."""
    n, step = size.count(), 10
    rate, beta1, beta2, eps, decay = 0.01, 0.9, 0.95, 1e-8, 0.1
    weight, mean, variance = (size.input(n, dtype=torch.float32) for _ in range(3))
    tensors = (weight, size.input(n), mean, variance.abs_().add_(0.01))
    scalars = (rate, beta1, beta2, eps, decay, 1 - beta1**step, 1 - beta2**step)
    return flat(n, (*tensors, n, *scalars), weight, mean, variance)

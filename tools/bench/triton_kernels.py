"""The benchmark's operators, as they are usually written in Triton."""

import triton
import triton.language as tl


@triton.jit
def relu(x: tl.tensor, y: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    mask = offsets < n
    tl.store(y + offsets, tl.maximum(tl.load(x + offsets, mask), 0), mask)


@triton.jit
def relu_backward(
    grad: tl.tensor, y: tl.tensor, grad_x: tl.tensor, n: tl.tensor, block: tl.constexpr
) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    mask = offsets < n
    dy = tl.load(grad + offsets, mask)
    tl.store(grad_x + offsets, tl.where(tl.load(y + offsets, mask) <= 0, 0, dy), mask)


@triton.jit
def silu_mul(
    gate: tl.tensor, up: tl.tensor, y: tl.tensor, n: tl.tensor, block: tl.constexpr
) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    mask = offsets < n
    g = tl.load(gate + offsets, mask).to(tl.float32)
    u = tl.load(up + offsets, mask)
    tl.store(y + offsets, g * tl.sigmoid(g) * u, mask)


@triton.jit
def silu_mul_backward(
    grad: tl.tensor,
    gate: tl.tensor,
    up: tl.tensor,
    grad_gate: tl.tensor,
    grad_up: tl.tensor,
    n: tl.tensor,
    block: tl.constexpr,
) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    mask = offsets < n
    dy = tl.load(grad + offsets, mask)
    g = tl.load(gate + offsets, mask).to(tl.float32)
    u = tl.load(up + offsets, mask)
    s = tl.sigmoid(g)
    silu = g * s
    tl.store(grad_gate + offsets, (s + silu * (1 - s)) * u * dy, mask)
    tl.store(grad_up + offsets, silu * dy, mask)


@triton.jit
def silu_mul_rows(x: tl.tensor, y: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    row = tl.program_id(0)
    columns = tl.arange(0, block)
    mask = columns < width
    g = tl.load(x + row * 2 * width + columns, mask).to(tl.float32)
    u = tl.load(x + row * 2 * width + width + columns, mask)
    tl.store(y + row * width + columns, g * tl.sigmoid(g) * u, mask)

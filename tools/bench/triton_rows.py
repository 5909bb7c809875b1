"""The operators along rows, as they are usually written in Triton: a program for each row."""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x: tl.tensor, y: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    offsets = tl.program_id(0) * n + tl.arange(0, block)
    mask = tl.arange(0, block) < n
    row = tl.load(x + offsets, mask, -float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + offsets, powers / tl.sum(powers, 0), mask)


@triton.jit
def cross_entropy_kernel(
    x: tl.tensor, target: tl.tensor, losses: tl.tensor, n: tl.tensor, block: tl.constexpr
) -> None:
    row = x + tl.program_id(0) * n
    highest = -float("inf")
    total = 0.0
    for start in range(0, n, block):
        columns = start + tl.arange(0, block)
        chunk = tl.load(row + columns, columns < n, -float("inf")).to(tl.float32)
        raised = tl.maximum(highest, tl.max(chunk, 0))
        total = total * tl.exp(highest - raised) + tl.sum(tl.exp(chunk - raised), 0)
        highest = raised
    chosen = tl.load(row + tl.load(target + tl.program_id(0))).to(tl.float32)
    tl.store(losses + tl.program_id(0), tl.log(total) + highest - chosen)


@triton.jit
def norm_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    statistics: tl.tensor,
    n: tl.constexpr,
    centred: tl.constexpr,
) -> None:
    columns = tl.arange(0, n)
    row = tl.load(x + tl.program_id(0) * n + columns).to(tl.float32)
    if centred:
        mean = tl.sum(row, 0) / n
        tl.store(statistics + 2 * tl.program_id(0) + 1, mean)
        row -= mean
    scale = tl.rsqrt(tl.sum(row * row, 0) / n + 1e-5)
    tl.store(statistics + 2 * tl.program_id(0), scale)
    result = row * scale * tl.load(weight + columns)
    if centred:
        result += tl.load(bias + columns)
    tl.store(y + tl.program_id(0) * n + columns, result)


@triton.jit
def norm_backward_kernel(
    grad: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    statistics: tl.tensor,
    grad_x: tl.tensor,
    sums: tl.tensor,
    rows: tl.tensor,
    n: tl.constexpr,
    centred: tl.constexpr,
) -> None:
    columns = tl.arange(0, n)
    weights = tl.load(weight + columns).to(tl.float32)
    weight_sums = tl.zeros((n,), tl.float32)
    bias_sums = tl.zeros((n,), tl.float32)
    for index in range(tl.program_id(0), rows, tl.num_programs(0)):
        row = tl.load(x + index * n + columns).to(tl.float32)
        upstream = tl.load(grad + index * n + columns).to(tl.float32)
        scale = tl.load(statistics + 2 * index)
        if centred:
            row -= tl.load(statistics + 2 * index + 1)
        row *= scale
        pull = upstream * weights
        result = pull - row * (tl.sum(pull * row, 0) / n)
        if centred:
            result -= tl.sum(pull, 0) / n
            bias_sums += upstream
        tl.store(grad_x + index * n + columns, result * scale)
        weight_sums += upstream * row
    tl.store(sums + tl.program_id(0) * (1 + centred) * n + columns, weight_sums)
    if centred:
        tl.store(sums + (2 * tl.program_id(0) + 1) * n + columns, bias_sums)


@triton.jit
def transposed_kernel(
    x: tl.tensor, y: tl.tensor, result: tl.tensor, n: tl.tensor, block: tl.constexpr
) -> None:
    rows = tl.program_id(1) * block + tl.arange(0, block)[:, None]
    columns = tl.program_id(0) * block + tl.arange(0, block)[None, :]
    gate = tl.load(x + rows * n + columns).to(tl.float32)
    tl.store(result + rows * n + columns, gate * tl.sigmoid(gate) * tl.load(y + columns * n + rows))


def softmax(num_warps: int, x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    rows, n = x.shape
    softmax_kernel[(rows,)](x, y, n, triton.next_power_of_2(n), num_warps=num_warps)
    return y


def cross_entropy(num_warps: int, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    losses = torch.empty(len(x), device=x.device)
    cross_entropy_kernel[(len(x),)](
        x, target, losses, x.shape[1], 512 * num_warps, num_warps=num_warps
    )
    return losses.mean().to(x.dtype)


def silu_times_transposed(num_warps: int, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    result, n = torch.empty_like(x), len(x)
    transposed_kernel[(n // 64, n // 64)](x, y, result, n, 64, num_warps=num_warps)
    return result


class Norm(torch.autograd.Function):
    """rms_norm, or with a bias layer_norm."""

    @staticmethod
    def forward(
        context: Any,
        num_warps: int,
        x: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None = None,
    ) -> torch.Tensor:
        y, statistics = torch.empty_like(x), torch.empty(len(x), 2, device=x.device)
        context.centred, context.num_warps = bias is not None, num_warps
        norm_kernel[(len(x),)](
            x, weight, bias, y, statistics, x.shape[1], context.centred, num_warps=num_warps
        )
        context.save_for_backward(x, weight, statistics)
        return y

    @staticmethod
    def backward(context: Any, *grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x, weight, statistics = context.saved_tensors
        programs = 2 * torch.cuda.get_device_properties().multi_processor_count
        grad_x = torch.empty_like(x)
        sums = torch.empty(programs, 1 + context.centred, x.shape[1], device=x.device)
        norm_backward_kernel[(programs,)](
            grad[0],
            x,
            weight,
            statistics,
            grad_x,
            sums,
            *x.shape,
            context.centred,
            num_warps=context.num_warps,
        )
        return None, grad_x, *sums.sum(0).to(weight.dtype)

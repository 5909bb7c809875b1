"""Twins that reduce rows whose width is no power of two."""

import torch
import triton
import triton.language as tl

from twins.declaring import Problem, Size, by_row, pdl_prologue, twin


@triton.jit
def row_softmax(
    x: tl.tensor, y: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr, PDL: tl.constexpr
) -> None:
    pdl_prologue(PDL)
    row = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    mask = c < width
    v = tl.load(x + row * width + c, mask, -float("inf")).to(tl.float32)
    powers = tl.exp(v - tl.max(v, 0))
    tl.store(y + row * width + c, powers / tl.sum(powers, 0), mask)


@twin(row_softmax)
def row_softmax_problem(size: Size) -> Problem:
    width = size.pick(2880, 2879)
    rows = size.rows(width)
    y = size.output(rows, width)
    return by_row(rows, width, (size.input(rows, width), y, width), y)


@triton.jit
def row_rms_norm(
    x: tl.tensor,
    weight: tl.tensor,
    y: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    row = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    mask = c < width
    v = tl.load(x + row * width + c, mask, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(v * v, 0) / width + eps)
    w = tl.load(weight + c, mask).to(tl.float32)
    tl.store(y + row * width + c, v * scale * w, mask)


@twin(row_rms_norm)
def row_rms_norm_problem(size: Size) -> Problem:
    width = size.pick(3584, 3583)
    rows = size.rows(width)
    y = size.output(rows, width)
    return by_row(rows, width, (size.input(rows, width), size.weights(width), y, width, 1e-6), y)


@triton.jit
def row_layer_norm(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    row = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    mask = c < width
    v = tl.load(x + row * width + c, mask, 0.0).to(tl.float32)
    centred = tl.where(mask, v - tl.sum(v, 0) / width, 0.0)
    scale = 1.0 / tl.sqrt(tl.sum(centred * centred, 0) / width + eps)
    w = tl.load(weight + c, mask).to(tl.float32)
    b = tl.load(bias + c, mask).to(tl.float32)
    tl.store(y + row * width + c, centred * scale * w + b, mask)


@twin(row_layer_norm)
def row_layer_norm_problem(size: Size) -> Problem:
    width = size.pick(1536, 1531)
    rows = size.rows(width)
    x, y = size.input(rows, width), size.output(rows, width)
    return by_row(rows, width, (x, size.weights(width), size.weights(width), y, width, 1e-5), y)


@triton.jit
def row_logsumexp(
    x: tl.tensor, y: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr, PDL: tl.constexpr
) -> None:
    pdl_prologue(PDL)
    row = tl.program_id(0)
    highest = -float("inf")
    total = 0.0
    for start in range(0, width, BLOCK):
        c = start + tl.arange(0, BLOCK)
        v = tl.load(x + row * width + c, c < width, -float("inf")).to(tl.float32)
        raised = tl.maximum(highest, tl.max(v, 0))
        total = total * tl.exp(highest - raised) + tl.sum(tl.exp(v - raised), 0)
        highest = raised
    tl.store(y + row, highest + tl.log(total))


@twin(row_logsumexp)
def row_logsumexp_problem(size: Size) -> Problem:
    width = size.pick(32000, 32003, small=4000)
    rows = size.count(width)
    y = size.weights(rows, dtype=torch.float32)
    return Problem((rows,), (size.input(rows, width), y, width), {"BLOCK": 2048}, (y,))

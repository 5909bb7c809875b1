"""Twins that read each element's neighbours."""

import torch
import triton
import triton.language as tl

from twins.declaring import Problem, Size, cdiv, flat, pdl_prologue, twin


@triton.jit
def five_point(
    x: tl.tensor,
    y: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < height * width
    row = o // width
    column = o % width
    centre = tl.load(x + o, mask)
    north = tl.load(x + o - width, mask & (row > 0), 0.0)
    south = tl.load(x + o + width, mask & (row < height - 1), 0.0)
    west = tl.load(x + o - 1, mask & (column > 0), 0.0)
    east = tl.load(x + o + 1, mask & (column < width - 1), 0.0)
    tl.store(y + o, 0.2 * (centre + north + south + west + east), mask)


@twin(five_point)
def five_point_problem(size: Size) -> Problem:
    width = size.pick(4096, 4099, small=256)
    height = size.count(width)
    x = size.input(height, width, dtype=torch.float32)
    y = size.output(height, width, dtype=torch.float32)
    return flat(height * width, (x, y, height, width), y)


@triton.jit
def causal_conv(
    x: tl.tensor,
    weight: tl.tensor,
    y: tl.tensor,
    channels: tl.tensor,
    TAPS: tl.constexpr,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    token = tl.program_id(0)
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    mask = c < channels
    total = tl.zeros((BLOCK,), tl.float32)
    for tap in tl.static_range(TAPS):
        v = tl.load(x + (token - tap) * channels + c, mask & (token >= tap), 0.0).to(tl.float32)
        total = total + v * tl.load(weight + tap * channels + c, mask).to(tl.float32)
    tl.store(y + token * channels + c, total, mask)


@twin(causal_conv)
def causal_conv_problem(size: Size) -> Problem:
    """A depthwise convolution along the tokens of [tokens, channels]."""
    channels, taps, block = size.pick(4096, 4093), 4, 1024
    tokens = size.count(channels)
    y = size.output(tokens, channels)
    arguments = (size.input(tokens, channels), size.weights(taps, channels), y, channels)
    grid = (tokens, cdiv(channels, block))
    return Problem(grid, arguments, {"TAPS": taps, "BLOCK": block}, (y,), tile=block)

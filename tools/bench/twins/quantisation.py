"""Twins that convert to and from narrow formats."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from twins.declaring import Problem, Size, by_row, cdiv, flat, pdl_prologue, twin


@triton.jit
def fp8_rows(
    x: tl.tensor,
    y: tl.tensor,
    scales: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    row = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    mask = c < width
    v = tl.load(x + row * width + c, mask, 0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(v), 0), 1e-12) / 448.0
    tl.store(scales + row, scale)
    tl.store(y + row * width + c, (v / scale).to(tl.float8e4nv), mask)


@twin(fp8_rows)
def fp8_rows_problem(size: Size) -> Problem:
    width = size.pick(5120, 5119)
    rows = size.rows(width)
    y = size.output(rows, width, dtype=torch.float8_e4m3fn)
    scales = size.weights(rows, dtype=torch.float32)
    return by_row(rows, width, (size.input(rows, width), y, scales, width), y, scales)


@triton.jit
def int8_groups(
    x: tl.tensor,
    y: tl.tensor,
    scales: tl.tensor,
    groups: tl.tensor,
    GROUPS: tl.constexpr,
    GROUP_SIZE: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    g = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)
    o = g[:, None] * GROUP_SIZE + tl.arange(0, GROUP_SIZE)[None, :]
    mask = g[:, None] < groups
    v = tl.load(x + o, mask, 0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(v), 1), 1e-12) / 127.0
    tl.store(scales + g, scale, g < groups)
    tl.store(y + o, libdevice.rint(v / scale[:, None]).to(tl.int8), mask)


@twin(int8_groups)
def int8_groups_problem(size: Size) -> Problem:
    groups_a_program, group_size = 16, 128
    groups = size.count(group_size)
    x, y = size.input(groups, group_size), size.output(groups, group_size, dtype=torch.int8)
    scales = size.weights(groups, dtype=torch.float32)
    constants = {"GROUPS": groups_a_program, "GROUP_SIZE": group_size}
    grid = (cdiv(groups, groups_a_program),)
    return Problem(grid, (x, y, scales, groups), constants, (y, scales))


@triton.jit
def int4_unpack(
    packed: tl.tensor,
    scales: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    group_size: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    word = tl.load(packed + o // 8, mask)
    nibble = (word >> (o % 8 * 4)) & 15
    scale = tl.load(scales + o // group_size, mask).to(tl.float32)
    tl.store(y + o, (nibble - 8).to(tl.float32) * scale, mask)


@twin(int4_unpack)
def int4_unpack_problem(size: Size) -> Problem:
    """Each 32-bit word holds eight weights, and each group of weights has a scale."""
    n, group_size = size.count(), size.pick(128, 120)
    random_bytes = torch.randint(256, (4 * cdiv(n, 8),), dtype=torch.uint8, device=size.device)
    packed = size.place(random_bytes.view(torch.int32))
    y = size.output(n)
    return flat(n, (packed, size.weights(cdiv(n, group_size)), y, n, group_size), y)

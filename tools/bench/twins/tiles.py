"""Twins whose tiles have two dimensions."""

import triton
import triton.language as tl

from twins.declaring import Argument, Problem, Size, cdiv, pdl_prologue, twin


@triton.jit
def tile_transpose(
    x: tl.tensor,
    y: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    i = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    j = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    mask = (i < m) & (j < n)
    tl.store(y + j * m + i, tl.load(x + i * n + j, mask), mask)


@twin(tile_transpose)
def tile_transpose_problem(size: Size) -> Problem:
    n, block = size.pick(4096, 4099, small=256), 64
    m = size.count(n)
    y = size.output(n, m)
    grid = (cdiv(m, block), cdiv(n, block))
    return Problem(grid, (size.input(m, n), y, m, n), {"BLOCK_M": block, "BLOCK_N": block}, (y,))


@triton.jit
def strided_add(
    a: tl.tensor,
    b: tl.tensor,
    y: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    stride_am: tl.tensor,
    stride_an: tl.tensor,
    stride_bm: tl.tensor,
    stride_bn: tl.tensor,
    stride_ym: tl.tensor,
    stride_yn: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    i = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    j = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    mask = (i < m) & (j < n)
    u = tl.load(a + i * stride_am + j * stride_an, mask).to(tl.float32)
    v = tl.load(b + i * stride_bm + j * stride_bn, mask).to(tl.float32)
    tl.store(y + i * stride_ym + j * stride_yn, u + v, mask)


@twin(strided_add)
def strided_add_problem(size: Size) -> Problem:
    """The kernel takes any strides, and gets row-major tensors, as it usually would."""
    n, block_m, block_n = size.pick(4096, 4099, small=256), 32, 128
    m = size.count(n)
    a, b, y = size.input(m, n), size.input(m, n), size.output(m, n)
    strides: tuple[int, ...] = (*a.stride(), *b.stride(), *y.stride())
    arguments: tuple[Argument, ...] = (a, b, y, m, n, *strides)
    grid = (cdiv(m, block_m), cdiv(n, block_n))
    return Problem(grid, arguments, {"BLOCK_M": block_m, "BLOCK_N": block_n}, (y,))


@triton.jit
def rotary(
    x: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    positions: tl.tensor,
    y: tl.tensor,
    heads: tl.tensor,
    half: tl.tensor,
    BLOCK_HEADS: tl.constexpr,
    BLOCK_HALF: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    token = tl.program_id(0)
    h = tl.arange(0, BLOCK_HEADS)[:, None]
    d = tl.arange(0, BLOCK_HALF)[None, :]
    mask = (h < heads) & (d < half)
    position = tl.load(positions + token)
    c = tl.load(cosines + position * half + d, d < half).to(tl.float32)
    s = tl.load(sines + position * half + d, d < half).to(tl.float32)
    o = (token * heads + h) * 2 * half + d
    first = tl.load(x + o, mask).to(tl.float32)
    second = tl.load(x + o + half, mask).to(tl.float32)
    tl.store(y + o, first * c - second * s, mask)
    tl.store(y + o + half, second * c + first * s, mask)


@twin(rotary)
def rotary_problem(size: Size) -> Problem:
    """Rotates the two halves of each head by the angles of the token's position."""
    heads, half = size.pick(32, 28), size.pick(64, 60)
    tokens = size.count(heads * 2 * half)
    x, y = size.input(tokens, heads, 2 * half), size.output(tokens, heads, 2 * half)
    cosines, sines = size.weights(tokens, half), size.weights(tokens, half)
    arguments = (x, cosines, sines, size.indices(tokens, tokens), y, heads, half)
    return Problem((tokens,), arguments, {"BLOCK_HEADS": 32, "BLOCK_HALF": 64}, (y,))

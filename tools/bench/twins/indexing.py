"""Twins that find their addresses with / and %."""

import torch
import triton
import triton.language as tl

from twins.declaring import Problem, Size, by_row, cdiv, flat, pdl_prologue, twin


@triton.jit
def bias_relu(
    x: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    hw: tl.tensor,
    channels: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    v = tl.load(x + o, mask).to(tl.float32)
    b = tl.load(bias + o // hw % channels, mask).to(tl.float32)
    tl.store(y + o, tl.maximum(v + b, 0.0), mask)


@twin(bias_relu)
def bias_relu_problem(size: Size) -> Problem:
    """Adds a bias for each channel of an NCHW tensor."""
    hw, channels = size.pick(32 * 32, 33 * 33), size.pick(64, 67)
    n = size.count(hw) * hw
    y = size.output(n)
    return flat(n, (size.input(n), size.weights(channels), y, n, hw, channels), y)


@triton.jit
def split_heads(
    x: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    tokens: tl.tensor,
    heads: tl.tensor,
    head_dim: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    d = o % head_dim
    token = o // head_dim % tokens
    head = o // (head_dim * tokens)
    tl.store(y + o, tl.load(x + (token * heads + head) * head_dim + d, mask), mask)


@twin(split_heads)
def split_heads_problem(size: Size) -> Problem:
    """Copies [tokens, heads, head_dim] to [heads, tokens, head_dim]."""
    heads, head_dim = size.pick(32, 28), size.pick(128, 72)
    tokens = size.count(heads * head_dim)
    n = tokens * heads * head_dim
    y = size.output(n)
    return flat(n, (size.input(n), y, n, tokens, heads, head_dim), y)


@triton.jit
def packed_swiglu(
    x: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    source = o // width * 2 * width + o % width
    gate = tl.load(x + source, mask).to(tl.float32)
    up = tl.load(x + source + width, mask).to(tl.float32)
    tl.store(y + o, gate * tl.sigmoid(gate) * up, mask)


@twin(packed_swiglu)
def packed_swiglu_problem(size: Size) -> Problem:
    """Each row of the input holds the gate and then the other factor."""
    width = size.pick(2880, 2879)
    n = size.count(width) * width
    y = size.output(n)
    return flat(n, (size.input(2 * n), y, n, width), y)


@triton.jit
def paged_append(
    keys: tl.tensor,
    slots: tl.tensor,
    cache: tl.tensor,
    heads: tl.tensor,
    head_dim: tl.tensor,
    page_size: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    token = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    mask = c < heads * head_dim
    slot = tl.load(slots + token)
    page = slot // page_size
    line = (page * heads + c // head_dim) * page_size + slot % page_size
    key = tl.load(keys + token * heads * head_dim + c, mask)
    tl.store(cache + line * head_dim + c % head_dim, key, mask)


@twin(paged_append)
def paged_append_problem(size: Size) -> Problem:
    """Writes each token's keys to its slot in a cache of [pages, heads, page_size, head_dim]."""
    heads, head_dim, page_size = size.pick(8, 7), size.pick(128, 120), size.pick(16, 12)
    tokens = size.count(heads * head_dim)
    pages = cdiv(tokens, page_size)
    keys = size.input(tokens, heads, head_dim)
    slots = torch.randperm(pages * page_size, device=size.device)[:tokens]
    cache = size.output(pages, heads, page_size, head_dim)
    return by_row(tokens, heads * head_dim, (keys, slots, cache, heads, head_dim, page_size), cache)

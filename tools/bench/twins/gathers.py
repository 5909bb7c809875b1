"""Twins that read or write the rows that a tensor of indices names."""

import torch
import triton
import triton.language as tl

from twins.declaring import Problem, Size, by_row, pdl_prologue, twin


@triton.jit
def embedding_lookup(
    table: tl.tensor,
    ids: tl.tensor,
    y: tl.tensor,
    width: tl.tensor,
    scale: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    token = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    mask = c < width
    row = tl.load(ids + token)
    v = tl.load(table + row * width + c, mask).to(tl.float32)
    tl.store(y + token * width + c, v * scale, mask)


@twin(embedding_lookup)
def embedding_lookup_problem(size: Size) -> Problem:
    width = size.pick(4096, 4093)
    tokens = size.rows(width)
    vocabulary = 4 * tokens
    table, ids = size.input(vocabulary, width), size.indices(tokens, vocabulary)
    y = size.output(tokens, width)
    return by_row(tokens, width, (table, ids, y, width, width**0.5), y)


@triton.jit
def scatter_add(
    x: tl.tensor,
    ids: tl.tensor,
    sums: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    token = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    mask = c < width
    row = tl.load(ids + token)
    v = tl.load(x + token * width + c, mask).to(tl.float32)
    tl.atomic_add(sums + row * width + c, v, mask, sem="relaxed")


@twin(scatter_add)
def scatter_add_problem(size: Size) -> Problem:
    """An embedding's backward, in which two tokens share a row on average."""
    width = size.pick(1024, 1001)
    tokens = size.count(width)
    vocabulary = tokens // 2
    x, ids = size.input(tokens, width), size.indices(tokens, vocabulary)
    sums = size.output(vocabulary, width, dtype=torch.float32)
    return by_row(tokens, width, (x, ids, sums, width), sums)

"""In Triton: a product of any dtype and strides, and causal attention."""

import torch
import triton
import triton.language as tl
from triton_matmul import corner, tiles_of

# Rows, columns, bytes along K, stages and warps.
SHAPES = [
    (128, 256, 128, 3, 8),
    (128, 128, 128, 3, 8),
    (128, 128, 64, 4, 4),
    (64, 128, 128, 4, 4),
    (64, 64, 128, 4, 4),
    (32, 32, 256, 4, 4),
    (16, 64, 256, 4, 4),
]


@triton.autotune(
    [
        triton.Config({"BM": m, "BN": n, "K_BYTES": k}, num_stages=stages, num_warps=warps)
        for m, n, k, stages, warps in SHAPES
    ],
    key=["m", "n", "k", "b_row", "PRECISION"],
)
@triton.jit
def product_kernel(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, m: tl.tensor, n: tl.tensor, k: tl.tensor,
    b_row: tl.tensor, b_column: tl.tensor, PRECISION: tl.constexpr, BYTES: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, K_BYTES: tl.constexpr,
) -> None:  # fmt: skip
    BK: tl.constexpr = K_BYTES // BYTES
    row, column = corner(tl.program_id(0), m, n, BM, BN)
    rows = (row + tl.arange(0, BM))[:, None]
    columns = (column + tl.arange(0, BN))[None, :]
    depth = tl.arange(0, BK)
    a += rows % m * k + depth[None, :]
    b += depth[:, None] * b_row + columns % n * b_column
    sums = tl.zeros((BM, BN), tl.int32 if BYTES == 1 else tl.float32)
    for start in range(0, k, BK):
        live = depth < k - start
        left, right = tl.load(a, live[None, :], 0), tl.load(b, live[:, None], 0)
        sums = tl.dot(left, right, sums, input_precision=PRECISION, out_dtype=sums.dtype)
        a += BK
        b += BK * b_row
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


def matmul(a: torch.Tensor, b: torch.Tensor, precision: str) -> torch.Tensor:
    c = a.new_empty(a.shape[0], b.shape[1], dtype=a.dtype if a.is_floating_point() else torch.int32)
    product_kernel[lambda meta: (tiles_of(c, meta),)](
        a, b, c, *c.shape, b.shape[0], *b.stride(), precision, a.element_size()
    )
    return c


@triton.jit
def attend_to(
    state: tl.tuple, q: tl.tensor, keys: tl.tensor, values: tl.tensor, rows: tl.tensor,
    begin: tl.tensor, end: tl.tensor, scale: tl.tensor,
    HEAD_SIZE: tl.constexpr, BN: tl.constexpr, MASKED: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    highest, total, sums = state
    for start in range(begin, end, BN):
        columns = start + tl.arange(0, BN)
        offsets = columns[:, None] * HEAD_SIZE + tl.arange(0, HEAD_SIZE)[None, :]
        scores = tl.dot(q, tl.load(keys + offsets).T) * scale
        if MASKED:
            scores = tl.where(columns[None, :] <= rows[:, None], scores, -float("inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        weights = tl.exp2(scores - higher[:, None])
        fading = tl.exp2(highest - higher)
        total = total * fading + tl.sum(weights, 1)
        sums = tl.dot(weights.to(q.dtype), tl.load(values + offsets), sums * fading[:, None])
        highest = higher
    return highest, total, sums


@triton.jit
def attend(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, out: tl.tensor,
    heads: tl.tensor, length: tl.tensor, head_stride: tl.tensor, scale: tl.tensor,
    HEAD_SIZE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    """It takes the arguments of examples/attention.h, and a length that is a multiple of BM."""
    head = tl.program_id(1) * head_stride
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM
    rows = first + tl.arange(0, BM)
    offsets = head + rows[:, None] * HEAD_SIZE + tl.arange(0, HEAD_SIZE)[None, :]
    q = tl.load(queries + offsets)
    keys += head
    values += head
    scale *= 1.4426950408889634
    state = (
        tl.full((BM,), -float("inf"), tl.float32),
        tl.zeros((BM,), tl.float32),
        tl.zeros((BM, HEAD_SIZE), tl.float32),
    )
    state = attend_to(state, q, keys, values, rows, 0, first, scale, HEAD_SIZE, BN, False)
    state = attend_to(state, q, keys, values, rows, first, first + BM, scale, HEAD_SIZE, BN, True)
    tl.store(out + offsets, state[2] / state[1][:, None])

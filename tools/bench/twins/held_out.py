"""Twins on which the compiler is not tuned, written from the language's documentation alone."""

import torch
import triton
import triton.language as tl

from twins.declaring import Problem, Size, cdiv, pdl_prologue, twin


@triton.jit
def pixel_shuffle(
    x: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    factor: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    column = o % (width * factor)
    row = o // (width * factor) % (height * factor)
    plane = o // (width * factor * height * factor)
    channel = (plane * factor + row % factor) * factor + column % factor
    source = (channel * height + row // factor) * width + column // factor
    tl.store(y + o, tl.load(x + source, mask), mask)


@twin(pixel_shuffle)
def pixel_shuffle_problem(size: Size) -> Problem:
    """Moves channels into space, as a super-resolution network does."""
    height, width, factor = size.pick(48, 25, 16), size.pick(64, 37, 16), size.pick(2, 3)
    plane = height * width * factor**2
    n = size.count(plane, 1 << 24) * plane
    x, y = size.input(n, dtype=torch.float16), size.output(n, dtype=torch.float16)
    return Problem((cdiv(n, 512),), (x, y, n, height, width, factor), {"BLOCK": 512}, (y,))


@triton.jit
def group_norm_silu(
    x: tl.tensor,
    mean: tl.tensor,
    rstd: tl.tensor,
    gamma: tl.tensor,
    beta: tl.tensor,
    y: tl.tensor,
    pixels: tl.tensor,
    channels: tl.tensor,
    groups: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    image = tl.program_id(1)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < pixels * channels
    c = o % channels
    group = image * groups + c // (channels // groups)
    v = tl.load(x + image * pixels * channels + o, mask).to(tl.float32)
    v = (v - tl.load(mean + group, mask)) * tl.load(rstd + group, mask)
    v = v * tl.load(gamma + c, mask).to(tl.float32) + tl.load(beta + c, mask).to(tl.float32)
    tl.store(y + image * pixels * channels + o, v * tl.sigmoid(v), mask)


@twin(group_norm_silu)
def group_norm_silu_problem(size: Size) -> Problem:
    """Applies known statistics to an NHWC tensor, as in a diffusion model."""
    pixels, channels, groups = size.pick(256, 169, 16), size.pick(320, 330), size.pick(32, 30)
    images = size.count(pixels * channels)
    x = size.input(images, pixels, channels, dtype=torch.float16)
    y = size.output(images, pixels, channels, dtype=torch.float16)
    mean, rstd = (size.weights(images, groups, dtype=torch.float32) for _ in range(2))
    gamma, beta = (size.weights(channels, dtype=torch.float16) for _ in range(2))
    arguments = (x, mean, rstd.abs_().add_(0.5), gamma, beta, y, pixels, channels, groups)
    return Problem((cdiv(pixels * channels, 2048), images), arguments, {"BLOCK": 2048}, (y,))


@triton.jit
def paged_scores(
    queries: tl.tensor,
    cache: tl.tensor,
    table: tl.tensor,
    scores: tl.tensor,
    length: tl.tensor,
    heads: tl.tensor,
    head_dim: tl.tensor,
    page_size: tl.tensor,
    table_stride: tl.tensor,
    scale: tl.tensor,
    BLOCK_T: tl.constexpr,
    BLOCK_D: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    sequence = tl.program_id(0) // heads
    head = tl.program_id(0) % heads
    t = tl.program_id(1) * BLOCK_T + tl.arange(0, BLOCK_T)
    d = tl.arange(0, BLOCK_D)
    q = tl.load(queries + tl.program_id(0) * head_dim + d, d < head_dim, 0.0).to(tl.float32)
    page = tl.load(table + sequence * table_stride + t // page_size, t < length, 0)
    line = ((page * page_size + t % page_size) * heads + head) * head_dim
    mask = (t < length)[:, None] & (d < head_dim)[None, :]
    k = tl.load(cache + line[:, None] + d[None, :], mask, 0.0).to(tl.float32)
    tl.store(scores + tl.program_id(0) * length + t, tl.sum(k * q[None, :], 1) * scale, t < length)


@twin(paged_scores)
def paged_scores_problem(size: Size) -> Problem:
    """Multiplies one query for each head by keys in [pages, page_size, heads, head_dim]."""
    length, heads, head_dim = size.pick(256, 203, 32), size.pick(4, 3, 2), size.pick(128, 88, 64)
    page_size = size.pick(16, 24)
    sequences, pages = size.count(length * heads * head_dim, 1 << 26), cdiv(length, page_size)
    queries = size.input(sequences, heads, head_dim)
    cache = size.input(sequences * pages, page_size, heads, head_dim)
    table = torch.randperm(sequences * pages, dtype=torch.int32, device=size.device)
    scores = size.output(sequences, heads, length, dtype=torch.float32)
    sizes = (length, heads, head_dim, page_size, pages)
    arguments = (queries, cache, table, scores, *sizes, head_dim**-0.5)
    constants = {"BLOCK_T": 32, "BLOCK_D": triton.next_power_of_2(head_dim)}
    return Problem((sequences * heads, cdiv(length, 32)), arguments, constants, (scores,))


@triton.jit
def expert_combine(
    x: tl.tensor,
    sources: tl.tensor,
    gates: tl.tensor,
    y: tl.tensor,
    width: tl.tensor,
    top_k: tl.tensor,
    x_stride: tl.tensor,
    y_stride: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    token = tl.program_id(0)
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    mask = c < width
    total = tl.zeros((BLOCK,), tl.float32)
    for k in range(0, top_k):
        source = tl.load(sources + token * top_k + k)
        gate = tl.load(gates + token * top_k + k)
        total += gate * tl.load(x + source * x_stride + c, mask).to(tl.float32)
    tl.store(y + token * y_stride + c, total, mask)


@twin(expert_combine)
def expert_combine_problem(size: Size) -> Problem:
    """Gathers and mixes the rows that each token's experts made."""
    width, top_k = size.pick(3584, 3001, 768), size.pick(4, 6)
    tokens = size.count(width * top_k, 1 << 26)
    x, y = size.input(tokens * top_k, width), size.output(tokens, width)
    sources = torch.randperm(tokens * top_k, dtype=torch.int32, device=size.device)
    gates = size.weights(tokens, top_k, dtype=torch.float32).softmax(1)
    arguments = (x, sources, gates, y, width, top_k, width, width)
    return Problem((tokens, cdiv(width, 512)), arguments, {"BLOCK": 512}, (y,))


@triton.jit
def max_pool(
    x: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    out_height: tl.tensor,
    out_width: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < n
    left = o % out_width * 2 - 1
    top = o // out_width % out_height * 2 - 1
    plane = o // (out_width * out_height)
    best = tl.full((BLOCK,), float("-inf"), tl.float32)
    for i in tl.static_range(3):
        for j in tl.static_range(3):
            row = top + i
            column = left + j
            inside = mask & (row >= 0) & (row < height) & (column >= 0) & (column < width)
            v = tl.load(x + (plane * height + row) * width + column, inside, float("-inf"))
            best = tl.maximum(best, v.to(tl.float32))
    tl.store(y + o, best, mask)


@twin(max_pool)
def max_pool_problem(size: Size) -> Problem:
    """Pools 3 by 3 windows of an NCHW tensor, with a stride of 2 and a padding of 1."""
    side = size.pick(112, 109, 32)
    planes, out_side = size.count(side * side), cdiv(side, 2)
    n = planes * out_side**2
    x, y = size.input(planes, side, side, dtype=torch.float16), size.output(n, dtype=torch.float16)
    return Problem((cdiv(n, 256),), (x, y, n, side, side, out_side, out_side), {"BLOCK": 256}, (y,))


@triton.jit
def resize_normalise(
    x: tl.tensor,
    mean: tl.tensor,
    deviation: tl.tensor,
    y: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    side: tl.tensor,
    step_y: tl.tensor,
    step_x: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    image = tl.program_id(1)
    o = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = o < side * side
    fy = tl.maximum(((o // side).to(tl.float32) + 0.5) * step_y - 0.5, 0.0)
    fx = tl.maximum(((o % side).to(tl.float32) + 0.5) * step_x - 0.5, 0.0)
    y0 = fy.to(tl.int32)
    x0 = fx.to(tl.int32)
    y1 = tl.minimum(y0 + 1, height - 1)
    x1 = tl.minimum(x0 + 1, width - 1)
    wy = fy - y0
    wx = fx - x0
    for c in tl.static_range(3):
        source = x + image * height * width * 3 + c
        v00 = tl.load(source + (y0 * width + x0) * 3, mask).to(tl.float32)
        v01 = tl.load(source + (y0 * width + x1) * 3, mask).to(tl.float32)
        v10 = tl.load(source + (y1 * width + x0) * 3, mask).to(tl.float32)
        v11 = tl.load(source + (y1 * width + x1) * 3, mask).to(tl.float32)
        v = (v00 * (1 - wx) + v01 * wx) * (1 - wy) + (v10 * (1 - wx) + v11 * wx) * wy
        normalised = (v / 255.0 - tl.load(mean + c)) / tl.load(deviation + c)
        tl.store(y + (image * 3 + c) * side * side + o, normalised, mask)


@twin(resize_normalise)
def resize_normalise_problem(size: Size) -> Problem:
    """Resizes u8 HWC images bilinearly to normalised f16 CHW squares."""
    height, width, side = size.pick(144, 131, 48), size.pick(192, 175, 64), size.pick(112, 99, 32)
    images = size.count(3 * side * side, 1 << 24)
    shape = (images, height, width, 3)
    x = size.place(torch.randint(256, shape, dtype=torch.uint8, device=size.device))
    mean = torch.tensor([0.485, 0.456, 0.406], device=size.device)
    deviation = torch.tensor([0.229, 0.224, 0.225], device=size.device)
    y = size.output(images, 3, side, side, dtype=torch.float16)
    arguments = (x, mean, deviation, y, height, width, side, height / side, width / side)
    return Problem((cdiv(side * side, 512), images), arguments, {"BLOCK": 512}, (y,))


@triton.jit
def gptq_dequantise(
    words: tl.tensor,
    zero_words: tl.tensor,
    scales: tl.tensor,
    y: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    group_size: tl.tensor,
    BLOCK_K: tl.constexpr,
    BLOCK_N: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    k = (tl.program_id(0) * BLOCK_K + tl.arange(0, BLOCK_K))[:, None]
    c = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    mask = (k < rows) & (c < columns)
    group = k // group_size
    word = tl.load(words + k // 8 * columns + c, mask)
    zero_word = tl.load(zero_words + group * (columns // 8) + c // 8, mask)
    scale = tl.load(scales + group * columns + c, mask)
    level = (word >> (k % 8 * 4)) & 15
    zero = (zero_word >> (c % 8 * 4)) & 15
    tl.store(y + k * columns + c, (level - zero).to(tl.float16) * scale, mask)


@twin(gptq_dequantise)
def gptq_dequantise_problem(size: Size) -> Problem:
    """An i32 holds eight weights of one column, or the zero points of eight columns."""
    columns, group_size = size.pick(4096, 4040, 512), size.pick(128, 40)
    rows = size.count(columns)
    groups = cdiv(rows, group_size)

    def packed(*shape: int) -> torch.Tensor:
        return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32, device=size.device)

    words, zero_words = size.place(packed(cdiv(rows, 8), columns)), packed(groups, columns // 8)
    scales = size.weights(groups, columns, dtype=torch.float16)
    y = size.output(rows, columns, dtype=torch.float16)
    arguments = (words, zero_words, scales, y, rows, columns, group_size)
    grid = (cdiv(rows, 32), cdiv(columns, 128))
    return Problem(grid, arguments, {"BLOCK_K": 32, "BLOCK_N": 128}, (y,))


@triton.jit
def layer_norm_backward(
    dy: tl.tensor,
    x: tl.tensor,
    gamma: tl.tensor,
    mean: tl.tensor,
    rstd: tl.tensor,
    dx: tl.tensor,
    partial_dgamma: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    stride: tl.tensor,
    rows_each: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    first = tl.program_id(0) * rows_each
    c = tl.arange(0, BLOCK)
    mask = c < width
    w = tl.load(gamma + c, mask, 0.0).to(tl.float32)
    dgamma = tl.zeros((BLOCK,), tl.float32)
    for row in range(first, tl.minimum(first + rows_each, rows)):
        g = tl.load(dy + row * stride + c, mask, 0.0).to(tl.float32)
        v = tl.load(x + row * stride + c, mask, 0.0).to(tl.float32)
        r = tl.load(rstd + row)
        normal = tl.where(mask, (v - tl.load(mean + row)) * r, 0.0)
        c1 = tl.sum(normal * w * g, 0) / width
        c2 = tl.sum(w * g, 0) / width
        tl.store(dx + row * stride + c, (w * g - (normal * c1 + c2)) * r, mask)
        dgamma += g * normal
    tl.store(partial_dgamma + tl.program_id(0) * width + c, dgamma, mask)


@twin(layer_norm_backward)
def layer_norm_backward_problem(size: Size) -> Problem:
    """Each program takes several rows, and writes its share of the weight's gradient."""
    width, rows_each = size.pick(1536, 1283), size.pick(16, 13, 2)
    rows = size.count(width)
    programs = cdiv(rows, rows_each)
    dy, x, dx = size.input(rows, width), size.input(rows, width), size.output(rows, width)
    variance, mean = torch.var_mean(x.float(), 1)
    partial = size.output(programs, width, dtype=torch.float32)
    tensors = (dy, x, size.weights(width), mean, variance.rsqrt(), dx, partial)
    arguments = (*tensors, rows, width, width, rows_each)
    return Problem((programs,), arguments, {"BLOCK": triton.next_power_of_2(width)}, (dx, partial))


@triton.jit
def distillation_loss(
    student: tl.tensor,
    teacher: tl.tensor,
    loss: tl.tensor,
    rows: tl.tensor,
    classes: tl.tensor,
    stride: tl.tensor,
    temperature: tl.tensor,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    c = tl.arange(0, BLOCK)[None, :]
    mask = (r < rows)[:, None] & (c < classes)
    o = r[:, None] * stride + c
    s = tl.load(student + o, mask, -1e4).to(tl.float32) / temperature
    t = tl.load(teacher + o, mask, -1e4).to(tl.float32) / temperature
    s = s - tl.max(s, 1)[:, None]
    t = t - tl.max(t, 1)[:, None]
    log_q = s - tl.log(tl.sum(tl.exp(s), 1))[:, None]
    log_p = t - tl.log(tl.sum(tl.exp(t), 1))[:, None]
    divergence = tl.sum(tl.where(mask, tl.exp(log_p) * (log_p - log_q), 0.0), 1)
    tl.store(loss + r, divergence * temperature * temperature, r < rows)


@twin(distillation_loss)
def distillation_loss_problem(size: Size) -> Problem:
    """Gives the Kullback-Leibler divergence between two sets of logits in padded rows."""
    classes, stride = size.pick(1000, 365), size.pick(1008, 365)
    rows = size.count(classes, 1 << 24)
    student, teacher = size.input(rows, stride).mul_(3), size.input(rows, stride).mul_(3)
    loss = size.output(rows, dtype=torch.float32)
    arguments = (student, teacher, loss, rows, classes, stride, 2.0)
    constants = {"ROWS": 4, "BLOCK": triton.next_power_of_2(classes)}
    return Problem((cdiv(rows, 4),), arguments, constants, (loss,))


@triton.jit
def dropout_bias_backward(
    dy: tl.tensor,
    keep: tl.tensor,
    dx: tl.tensor,
    dbias: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    rows_each: tl.tensor,
    scale: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    c = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    first = tl.program_id(1) * rows_each
    last = tl.minimum(first + rows_each, rows)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(first, last, BLOCK_M):
        r = (start + tl.arange(0, BLOCK_M))[:, None]
        mask = (r < last) & (c < columns)[None, :]
        o = r * columns + c[None, :]
        kept = tl.load(keep + o, mask, 0) != 0
        g = tl.where(kept, tl.load(dy + o, mask, 0.0).to(tl.float32) * scale, 0.0)
        tl.store(dx + o, g, mask)
        total += g
    tl.atomic_add(dbias + c, tl.sum(total, 0), c < columns, sem="relaxed")


@twin(dropout_bias_backward)
def dropout_bias_backward_problem(size: Size) -> Problem:
    """Applies a saved dropout mask to a gradient, and adds the columns' sums to the bias's."""
    columns, rows_each = size.pick(3072, 3001, 768), size.pick(256, 200, 32)
    rows = size.count(columns)
    keep = size.place((torch.rand(rows, columns, device=size.device) > 0.1).to(torch.uint8))
    dy, dx = size.input(rows, columns), size.output(rows, columns)
    dbias = size.output(columns, dtype=torch.float32)
    arguments = (dy, keep, dx, dbias, rows, columns, rows_each, 1 / 0.9)
    grid = (cdiv(columns, 64), cdiv(rows, rows_each))
    return Problem(grid, arguments, {"BLOCK_M": 32, "BLOCK_N": 64}, (dx, dbias))


@triton.jit
def adafactor_step(
    weight: tl.tensor,
    grad: tl.tensor,
    momentum: tl.tensor,
    row_moment: tl.tensor,
    column_moment: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    rate: tl.tensor,
    beta: tl.tensor,
    decay: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    across = tl.cdiv(columns, BLOCK_N)
    r = (tl.program_id(0) // across * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    c = (tl.program_id(0) % across * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    mask = (r < rows) & (c < columns)
    o = r * columns + c
    moment = tl.load(row_moment + r, r < rows, 1.0) * tl.load(column_moment + c, c < columns, 1.0)
    update = tl.load(grad + o, mask).to(tl.float32) * tl.rsqrt(moment + 1e-30)
    clipped = tl.clamp(update, -1.0, 1.0)
    m = beta * tl.load(momentum + o, mask).to(tl.float32) + (1 - beta) * clipped
    w = tl.load(weight + o, mask)
    tl.store(momentum + o, m, mask)
    tl.store(weight + o, w - rate * (m + decay * w), mask)


@twin(adafactor_step)
def adafactor_step_problem(size: Size) -> Problem:
    """The second moment is factored by rows and columns, and the momentum is bf16."""
    columns = size.pick(2560, 2557, 512)
    rows = size.count(columns, 1 << 24)
    weight = size.input(rows, columns, dtype=torch.float32)
    grad, momentum = size.input(rows, columns), size.input(rows, columns)
    by_row, by_column = (size.weights(n, dtype=torch.float32).abs_() + 0.5 for n in (rows, columns))
    arguments = (weight, grad, momentum, by_row, by_column, rows, columns, 0.01, 0.9, 0.1)
    grid = (cdiv(rows, 8) * cdiv(columns, 256),)
    return Problem(grid, arguments, {"BLOCK_M": 8, "BLOCK_N": 256}, (weight, momentum))


@triton.jit
def focal_loss(
    logits: tl.tensor,
    labels: tl.tensor,
    loss: tl.tensor,
    gradient: tl.tensor,
    n: tl.tensor,
    classes: tl.tensor,
    alpha: tl.tensor,
    gamma: tl.tensor,
    BLOCK: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    pdl_prologue(PDL)
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        o = start + tl.arange(0, BLOCK)
        mask = o < n
        v = tl.load(logits + o, mask).to(tl.float32)
        positive = tl.load(labels + o // classes, mask) == o % classes
        z = tl.where(positive, v, -v)
        p = tl.sigmoid(z)
        softplus = tl.log(1 + tl.exp(-tl.abs(z)))
        log_p = tl.minimum(z, 0.0) - softplus
        log_q = tl.minimum(-z, 0.0) - softplus
        factor = tl.where(positive, alpha, 1 - alpha) * tl.exp(gamma * log_q)
        slope = factor * (gamma * p * log_p - (1 - p))
        tl.store(loss + o, -factor * log_p, mask)
        tl.store(gradient + o, tl.where(positive, slope, -slope), mask)


@twin(focal_loss)
def focal_loss_problem(size: Size) -> Problem:
    """Gives a detector's sigmoid focal loss and its gradient, in a loop that strides the grid."""
    classes = size.pick(80, 91)
    anchors = size.count(classes, 1 << 24)
    n = anchors * classes
    logits, labels = size.input(n, dtype=torch.float16), size.indices(anchors, classes + 1)
    loss, gradient = size.output(n, dtype=torch.float32), size.output(n, dtype=torch.float16)
    arguments = (logits, labels, loss, gradient, n, classes, 0.25, 1.5)
    return Problem((min(cdiv(n, 1024), 2048),), arguments, {"BLOCK": 1024}, (loss, gradient))

"""`linear_cross_entropy`: a projection to logits and their loss, a chunk of rows at a time.

A loss that is one number has its gradients computed in the forward, from each chunk's logits while
they exist, and the backward only scales them. That takes the same three products as the unfused
operators. Otherwise the backward computes the logits again.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch

from kiln import _arguments, _catalogue, _lists, _native, cdiv
from kiln._catalogue import Parameter
from kiln._framework import Entry
from kiln.torch import _flops, _values, _wrappers
from kiln.torch._framework import BELOW_DISPATCHER, REGISTRY, in_forward_mode, is_plain

_NAME = "linear_cross_entropy"
# With fewer rows in a chunk, the products would wait for the weight's memory.
_LEAST_CHUNK = 1024
# A 16-bit gradient of the weight is rounded once for each chunk. With more, it is summed in f32.
_MOST_ROUNDINGS = 8
# Each row of logits starts at a multiple of this, as cuBLAS's fast kernels need.
_ROW_ALIGNMENT = 64

_loss_only, _loss_and_gradient = (
    _lists.bind(_catalogue.read_operator(_native.describe_formula(name)), BELOW_DISPATCHER)
    for name in ("kiln.full_cross_entropy", "kiln.cross_entropy_and_gradient")
)
_scale_in_place = _native.bind_kernel(
    _native.find_kernel("kiln.scale_in_place"), BELOW_DISPATCHER, Entry.ARRAYS, None
)
_SCALED_BLOCK = 8192

MaybeTensor = torch.Tensor | None


class _Settings(NamedTuple):
    ignore_index: int
    reduction: str
    label_smoothing: float
    z_loss: float
    softcap: float | None
    chunk_size: int | None


def _chunk_size(rows: int, width: int) -> int:
    """A chunk's logits are about as large as the weight, and are never all of them."""
    count = max(cdiv(rows, max(width, _LEAST_CHUNK)), 2)
    size = cdiv(rows, count)
    return cdiv(size, 128) * 128 if size > 128 else max(size, 1)


def _divisors(
    target: torch.Tensor, class_weight: MaybeTensor, ignore_index: int, dtype: torch.dtype
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the divisors of a mean: one for the loss, and one for the z-loss."""
    if target.is_floating_point():
        count = target.new_full((), len(target), dtype=dtype)
        return count, count
    classes = target.long()
    counted = classes != ignore_index
    count = counted.sum(dtype=dtype)
    if class_weight is None:
        return count, count
    weights = class_weight[classes.clamp(0, len(class_weight) - 1)]
    return weights.where(counted, 0).sum(dtype=dtype), count


def _add_product(total: torch.Tensor, a: torch.Tensor, b: torch.Tensor, *, is_first: bool) -> None:
    beta = 0 if is_first else 1
    if total.dtype == a.dtype:
        total.addmm_(a, b, beta=beta)
    elif total.is_cuda:
        torch.addmm(total, a, b, total.dtype, beta=beta, out=total)
    else:  # PyTorch has no product with a wider result on the CPU.
        total.addmm_(a.to(total.dtype), b.to(total.dtype), beta=beta)


def _compute(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: MaybeTensor,
    target: torch.Tensor,
    class_weight: MaybeTensor,
    upstream: MaybeTensor,
    wanted: Sequence[bool],
    *rest: Any,
) -> tuple[torch.Tensor, ...]:
    """Returns the loss and the wanted gradients of `x`, `weight` and `bias`.

    `upstream` is the gradient of the loss. None stands for 1.
    """
    settings = _Settings(*rest)
    rows, classes = len(x), len(weight)
    wide = torch.promote_types(x.dtype, torch.float32)
    size = min(settings.chunk_size or _chunk_size(*x.shape), max(rows, 1))
    divisors: tuple[MaybeTensor, MaybeTensor] = None, None
    if settings.reduction == "mean":
        divisors = _divisors(target, class_weight, settings.ignore_index, wide)
    terms = settings.label_smoothing, settings.z_loss, settings.softcap or 0.0
    further = class_weight, *divisors, settings.ignore_index, *terms, *map(bool, terms), -1
    targets = target if target.is_floating_point() else target[:, None]
    # The loss's own kernel reports a target that is out of range.
    places = None if target.is_floating_point() else targets.long().clamp(0, classes - 1)
    scales = x.new_ones((), dtype=wide) if upstream is None else upstream
    scales = scales.reshape(-1, 1).expand(rows, 1)

    losses = x.new_empty((rows, 1), dtype=wide)
    summed = wide if cdiv(rows, size) > _MOST_ROUNDINGS else x.dtype
    grad_x = x.new_empty(x.shape if wanted[0] else 0)
    grad_weight = (x.new_empty if rows else x.new_zeros)(
        weight.shape if wanted[1] else 0, dtype=summed
    )
    grad_bias = x.new_zeros(classes if wanted[2] else 0, dtype=wide)
    space = x.new_empty(size, cdiv(classes, _ROW_ALIGNMENT) * _ROW_ALIGNMENT)[:, :classes]
    for start in range(0, rows, size):
        chunk = slice(start, start + size)
        logits = space[: rows - start]
        if bias is None:
            torch.mm(x[chunk], weight.T, out=logits)
        else:
            torch.addmm(bias, x[chunk], weight.T, out=logits)
        if not any(wanted):
            _loss_only(losses[chunk], None, logits, targets[chunk], *further)
            continue
        chosen = None if places is None else logits.gather(1, places[chunk])
        # The logits become their gradient.
        written = losses[chunk], logits
        _loss_and_gradient(written, None, scales[chunk], chosen, logits, targets[chunk], *further)
        if wanted[0]:
            torch.mm(logits, weight, out=grad_x[chunk])
        if wanted[1]:
            _add_product(grad_weight, logits.T, x[chunk], is_first=start == 0)
        if wanted[2]:
            grad_bias += logits.sum(0, dtype=wide)

    loss = losses.squeeze(1).clone() if settings.reduction == "none" else losses.sum()
    if divisors[0] is not None:  # As in PyTorch, a mean of nothing is NaN.
        loss += 0 / divisors[0]
    return loss, grad_x, grad_weight.to(x.dtype), grad_bias.to(x.dtype)


def _without_autocast(x: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, ...]:
    with torch.autocast(x.device.type, enabled=False):
        return _compute(x, *rest)


def _fake(x: torch.Tensor, weight: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, ...]:
    wanted, settings = rest[4], _Settings(*rest[5:])
    shapes = zip((x.shape, weight.shape, weight.shape[:1]), wanted, strict=True)
    wide = torch.promote_types(x.dtype, torch.float32)
    loss = x.new_empty(x.shape[:1] if settings.reduction == "none" else (), dtype=wide)
    return loss, *[x.new_empty(shape if is_wanted else 0) for shape, is_wanted in shapes]


def _count_flops(x: torch.Tensor, weight: torch.Tensor, *rest: Any, out_val: Any) -> int:
    products: int = 1 + sum(rest[4][:2])
    return 2 * products * x.shape[0] * weight.numel()


REGISTRY.define(
    f"{_NAME}(Tensor input, Tensor weight, Tensor? bias, Tensor target, Tensor? class_weight,"
    " Tensor? upstream, bool[] wanted, SymInt ignore_index, str reduction, float label_smoothing,"
    " float z_loss, float? softcap, int? chunk_size) -> (Tensor, Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
REGISTRY.impl(_NAME, _without_autocast, "CompositeExplicitAutograd")
torch.library.register_fake(f"kiln::{_NAME}", _fake, lib=REGISTRY)
_OPERATOR = torch.ops.kiln.linear_cross_entropy.default


def _setup(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
    *tensors, upstream, wanted = inputs[:7]
    ctx.settings = inputs[7:]
    ctx.has_gradients = upstream is None and list(wanted) == [*ctx.needs_input_grad[:3]]
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors, *output[1:] * ctx.has_gradients)


def _unfused(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: MaybeTensor,
    target: torch.Tensor,
    class_weight: MaybeTensor,
    settings: _Settings,
) -> Any:
    """It holds all the logits, and serves what needs more than a first gradient."""
    ignore_index, reduction, *terms, _ = settings
    logits, wide = (
        torch.nn.functional.linear(x, weight, bias),
        torch.promote_types(x.dtype, torch.float32),
    )
    return _wrappers.LIBRARY["cross_entropy"](
        logits, target, ignore_index, reduction, class_weight, *terms, wide
    )


def _scaled(gradient: torch.Tensor, upstream: torch.Tensor) -> torch.Tensor:
    """Multiplies by `upstream`, in place unless the graph is kept for another backward."""
    if (
        not is_plain(gradient, upstream)
        or torch._C._functorch.is_legacy_batchedtensor(upstream)
        or torch._C._autograd._get_current_graph_task_keep_graph()
        or not gradient.is_contiguous()
    ):
        return (gradient.to(upstream.dtype) * upstream).to(gradient.dtype)
    count = gradient.numel()
    _scale_in_place(cdiv(count, _SCALED_BLOCK), gradient, upstream, count, _SCALED_BLOCK)
    return gradient


def _backward(ctx: Any, upstream: MaybeTensor, *_: None) -> tuple[MaybeTensor, ...]:
    needed = ctx.needs_input_grad
    gradients: list[MaybeTensor] = [None] * len(needed)
    if upstream is None:
        return tuple(gradients)
    wanted = [i for i in range(3) if needed[i]]
    x, weight, bias, target, class_weight, *early = ctx.saved_tensors
    if torch.is_grad_enabled():
        # With views, a tied weight gets only the gradient of this use.
        leaves: Any = [t if t is None else t.view_as(t) for t in (x, weight, bias)]
        loss = _unfused(
            leaves[0], leaves[1], leaves[2], target, class_weight, _Settings(*ctx.settings)
        )
        found = [
            *torch.autograd.grad(loss, [leaves[i] for i in wanted], upstream, create_graph=True)
        ]
    elif ctx.has_gradients:
        found = [_scaled(early[i], upstream) for i in wanted]
    else:
        _, *late = _call(
            x, weight, bias, target, class_weight, upstream, [*needed[:3]], *ctx.settings
        )
        found = [late[i] for i in wanted]
    for i, gradient in zip(wanted, found, strict=True):
        gradients[i] = gradient
    return tuple(gradients)


torch.library.register_autograd(_OPERATOR, _backward, setup_context=_setup, lib=REGISTRY)


def _call(*arguments: Any) -> Any:
    if not torch.compiler.is_dynamo_compiling():
        _flops.register(_OPERATOR.overloadpacket, _count_flops)
    return _OPERATOR(*arguments)


def _check(name: str, holds: Any, problem: str) -> None:
    if not holds:
        raise _arguments.refusal(_NAME, name, problem)


def _read_settings(given: _Settings) -> _Settings:
    def number(name: str, kind: str) -> Any:
        is_optional = name in ("softcap", "chunk_size")
        parameter = Parameter(name, kind, is_optional=is_optional)
        return _values.plain(_NAME, parameter, getattr(given, name))

    read = _Settings(
        number("ignore_index", "index"),
        given.reduction,
        number("label_smoothing", "scalar"),
        number("z_loss", "scalar"),
        number("softcap", "scalar"),
        number("chunk_size", "integer"),
    )
    _check(
        "reduction", read.reduction in ("none", "mean", "sum"), "is one of 'none', 'mean', 'sum'"
    )
    _check("label_smoothing", 0 <= read.label_smoothing <= 1, "must be from 0 to 1")
    _check("z_loss", 0 <= read.z_loss < math.inf, "must be finite and 0 or more")
    _check(
        "softcap",
        read.softcap is None or 0 < read.softcap < math.inf,
        "must be finite and positive",
    )
    _check("chunk_size", read.chunk_size is None or read.chunk_size > 0, "must be positive")
    return read


def _check_tensors(tensors: dict[str, Any], ignore_index: int) -> None:
    for name, tensor in tensors.items():
        _values.check_tensor(_NAME, name, tensor)
        _check(name, tensor is not None or name in ("bias", "class_weight"), "takes a tensor")
    x, weight, target = tensors["input"], tensors["weight"], tensors["target"]
    _check("input", x.ndim > 0, "has no dimensions")
    _check(
        "weight", weight.ndim == 2 and len(weight) > 0, "must be a matrix with a row for each class"
    )
    has_probabilities = target.is_floating_point()
    shapes = {
        "weight": (weight.shape[0], x.shape[-1]),
        "bias": weight.shape[:1],
        "class_weight": weight.shape[:1],
        "target": (*x.shape[:-1], *weight.shape[: int(has_probabilities)]),
    }
    for name, tensor in tensors.items():
        if tensor is None:
            continue
        if tensor.shape != shapes.get(name, x.shape):
            _check(name, False, f"has the shape {[*tensor.shape]}, but must have {[*shapes[name]]}")
        if tensor.device != x.device:
            _check(name, False, f"is on {tensor.device}, but 'input' is on {x.device}")
        if name != "target":
            is_float = tensor.is_floating_point() and tensor.element_size() > 1
            _check(name, is_float, f"must be f16, bf16, f32 or f64, but is {tensor.dtype}")
        if name in ("weight", "bias") and tensor.dtype != x.dtype:
            _check(name, False, f"is {tensor.dtype}, but 'input' is {x.dtype}")
        if name in ("target", "class_weight") and torch.is_grad_enabled():
            _check(name, not tensor.requires_grad, "gets no gradient; detach it")
    _check("target", target.dtype != torch.bool, "must hold classes or probabilities, not booleans")
    is_unused = not has_probabilities or ignore_index < 0
    _check("ignore_index", is_unused, "names a class, but 'target' holds probabilities")


def _autocast(tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor) or not tensor.is_floating_point():
        return tensor
    device = tensor.device.type
    is_cast = (
        device != "meta" and torch.is_autocast_enabled(device) and tensor.dtype != torch.float64
    )
    return tensor.to(torch.get_autocast_dtype(device)) if is_cast else tensor


def linear_cross_entropy(
    input: torch.Tensor,
    weight: torch.Tensor,
    target: torch.Tensor,
    bias: MaybeTensor = None,
    *,
    ignore_index: int = -100,
    reduction: Literal["none", "mean", "sum"] = "mean",
    class_weight: MaybeTensor = None,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    softcap: float | None = None,
    dtype: torch.dtype | None = None,
    chunk_size: int | None = None,
) -> torch.Tensor:
    """Computes the cross-entropy of `linear(input, weight, bias)` without holding all the logits.

    The classes are the last dimension of the logits. `target` holds a class index for each row, or
    a probability for each logit. It gets no gradient, and neither does `class_weight`.

    - `ignore_index`, `reduction` and `label_smoothing` mean what they do in PyTorch.
    - `class_weight` holds a factor for each class, like `weight` in PyTorch's `cross_entropy`.
    - `z_loss` adds that multiple of the squared logsumexp of each row that is not ignored.
    - `softcap` replaces the logits with `softcap * tanh(logits / softcap)`.
    - `dtype` is the dtype of the result. The default is float32, or float64 for float64 inputs.
    - `chunk_size` is the number of rows whose logits are held at a time.

    For a mean or a sum, the forward pass usually computes the gradients too, so use
    `torch.no_grad()` if you do not need them. docs/training.md has the details.

    >>> loss = kiln.torch.linear_cross_entropy(hidden, head.weight, target, softcap=30.0)
    >>> loss.backward()
    """
    settings = _Settings(ignore_index, reduction, label_smoothing, z_loss, softcap, chunk_size)
    settings = _read_settings(settings)
    x, weight, bias = _autocast(input), _autocast(weight), _autocast(bias)
    named = {
        "input": x,
        "weight": weight,
        "bias": bias,
        "target": target,
        "class_weight": class_weight,
    }
    _check_tensors(named, settings.ignore_index)
    is_float = dtype is None or (isinstance(dtype, torch.dtype) and dtype.is_floating_point)
    _check("dtype", is_float, "must be a floating-point dtype")

    # In f16, the gradients would underflow before a GradScaler's factor reached them.
    is_early = torch.is_grad_enabled() and reduction != "none" and x.dtype != torch.float16
    wanted = [is_early and t is not None and t.requires_grad for t in (x, weight, bias)]
    rows = math.prod(x.shape[:-1])
    matrix, targets = (
        x.reshape(rows, x.shape[-1]),
        target.reshape(rows, *target.shape[x.ndim - 1 :]),
    )
    tensors = matrix, weight, bias, targets, class_weight
    is_transformed = in_forward_mode() or torch._C._are_functorch_transforms_active()
    loss: torch.Tensor = (
        _unfused(*tensors, settings)
        if is_transformed
        else _call(*tensors, None, wanted, *settings)[0]
    )
    loss = loss.reshape(x.shape[:-1]) if reduction == "none" else loss
    return loss if dtype is None else loss.to(dtype)

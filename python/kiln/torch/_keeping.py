"""A forward saves only the tensors whose elements its backward reads."""

from collections.abc import Sequence
from typing import Any

import torch

from kiln import _native
from kiln._catalogue import ALL_OUTPUTS
from kiln.torch import _fake
from kiln.torch._form import Form

_unread: dict[tuple[Any, ...], list[int]] = {}


def wanted_gradients(op: Form, needed: Sequence[bool]) -> int:
    """A bit for each of the operator's tensors. `needed` starts with one for the dispatch keys."""
    wanted = 0
    for output, position in enumerate(op.signature.tensors):
        if position + 1 < len(needed) and needed[position + 1]:
            wanted |= 1 << output
    return wanted


def _find_unread(op: Form, arguments: Sequence[Any], needed: tuple[bool, ...]) -> list[int]:
    """Returns the indices, among the tensor arguments, of those that the backward does not read."""
    key = op, needed, *op.signature.variant(arguments)
    if (unread := _unread.get(key)) is None:
        try:
            reads = _fake.reads(op, arguments, wanted_gradients(op, needed))
        except _native.Error:  # That is for the backward to raise, if it is ever called.
            reads = ALL_OUTPUTS
        unread = _unread[key] = [i for i in range(len(op.signature.tensors)) if not reads >> i & 1]
    return unread


def keep(
    op: Form,
    context: Any,
    arguments: Sequence[Any],
    results: Any,
    row_values: torch.Tensor | None,
    *,
    has_tangents: bool,
) -> Any:
    """Saves what the backward needs, and returns what the autograd function must return."""
    positions, others = op.signature.tensors, list(arguments)
    saved = [arguments[position] for position in positions]
    for position in positions:
        others[position] = None
    for index in () if op.order else _find_unread(op, arguments, context.needs_input_grad):
        # A subclass such as DTensor is more than its shape and dtype.
        if (tensor := saved[index]) is not None and not hasattr(tensor, "__tensor_flatten__"):
            saved[index], others[positions[index]] = None, (tensor.shape, tensor.dtype)
    context.others, context.trackers = others, ()
    x = saved[0]
    if (
        not op.saves_result
        or x is None
        or x.is_leaf
        or has_tangents
        or hasattr(x, "__tensor_flatten__")
    ):
        context.save_for_backward(*saved, row_values)
        return results

    # PyTorch's `sigmoid` saves its result, so its input may then be written. Kiln's backward is
    # more accurate from the input, so it takes whichever is intact. These aliases escape autograd's
    # check of versions, and as further outputs they pass second derivatives on.
    # A compiled graph from PyTorch's cache names it before any backward has run.
    op.part("backward_from_output")
    context.trackers = _tracker(x), _tracker(results)
    aliases = x.data, results.data
    context.save_for_backward(*aliases, row_values)
    context.set_materialize_grads(False)
    return results, *aliases


def _tracker(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Returns an empty tensor that shares this one's version counter, and the current version."""
    alias = tensor.detach()
    if type(alias) is torch.Tensor and not torch._C._are_functorch_transforms_active():
        alias.data = alias.new_empty(0)
    return alias, alias._version


def restore_either(op: Form, context: Any) -> tuple[list[Any], torch.Tensor | None, bool]:
    """The forward's arguments, its row values, and whether its result replaces its input."""
    x, result, row_values = context.saved_tensors
    has_input, has_result = (alias._version == version for alias, version in context.trackers)
    if not (has_input or has_result):
        raise RuntimeError(
            f"both the input and the result of {op.operator.name} have been modified by an inplace "
            "operation, but its gradient needs one of them"
        )
    arguments = list(context.others)
    arguments[op.signature.tensors[0]] = x if has_input else result
    return arguments, row_values, not has_input


def _stand_in(shape: torch.Size, dtype: torch.dtype, gradient: torch.Tensor) -> torch.Tensor:
    """Returns a placeholder for a tensor that was not saved, because the backward does not read it.

    It is the gradient itself where possible, so that the call keeps its usual layouts.
    """
    is_alike = gradient.dtype == dtype and _fake.is_surely(gradient.shape, shape)
    if is_alike and not torch.is_grad_enabled():
        return gradient
    return torch.empty((), dtype=dtype, device=gradient.device).expand(shape)


def restore(
    op: Form, context: Any, arriving: Sequence[torch.Tensor | None]
) -> tuple[list[Any], torch.Tensor | None]:
    """The forward's arguments, and its row values."""
    *saved, row_values = context.saved_tensors
    arguments = list(context.others)
    for position, tensor in zip(op.signature.tensors, saved, strict=True):
        if arguments[position] is None:
            arguments[position] = tensor
        else:
            shape, dtype = arguments[position]
            gradient = next(given for given in arriving if given is not None)
            arguments[position] = _stand_in(shape, dtype, gradient)
    return arguments, row_values

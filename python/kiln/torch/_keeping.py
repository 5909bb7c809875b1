"""What a forward keeps for its backward: only the tensors whose elements that reads."""

from collections.abc import Sequence
from typing import Any

import torch

from kiln import _native
from kiln._catalogue import ALL_OUTPUTS
from kiln.torch import _fake
from kiln.torch._form import Form

_reads: dict[tuple[Any, ...], int] = {}


def wanted_gradients(op: Form, needed: Sequence[bool]) -> int:
    """A bit for each of the operator's tensors. `needed` starts with one for the dispatch keys."""
    wanted = 0
    for output, position in enumerate(op.signature.tensors):
        if position + 1 < len(needed) and needed[position + 1]:
            wanted |= 1 << output
    return wanted


def _find_reads(op: Form, arguments: Sequence[Any], needed: tuple[bool, ...]) -> int:
    key = op, needed, *op.signature.variant(arguments)
    if (reads := _reads.get(key)) is None:
        try:
            reads = _fake.reads(op, arguments, wanted_gradients(op, needed))
        except _native.Error:  # That is for the backward to raise, if it is ever called.
            reads = ALL_OUTPUTS
        _reads[key] = reads
    return reads


def keep(
    op: Form, context: Any, arguments: Sequence[Any], results: Any, row_values: torch.Tensor | None
) -> None:
    reads = ALL_OUTPUTS if op.order else _find_reads(op, arguments, context.needs_input_grad)
    others = list(arguments)
    saved: list[torch.Tensor | None] = []
    for bit, position in enumerate(op.signature.tensors):
        tensor = arguments[position]
        # A subclass such as DTensor is more than its shape and dtype.
        is_kept = reads >> bit & 1 or tensor is None or hasattr(tensor, "__tensor_flatten__")
        saved.append(tensor if is_kept else None)
        others[position] = None if is_kept else (tensor.shape, tensor.dtype)
    context.others = others
    context.save_for_backward(*saved, row_values)

    # PyTorch's `sigmoid` saves its result, so its input may then be written. Kiln's backward is
    # more accurate from the input, and falls back on the result. Hooks turn off autograd's check.
    context.result = None
    if (
        op.has_backward_from_output
        and saved[0] is not None
        and not saved[0].is_leaf
        and torch._C._autograd._top_saved_tensors_default_hooks(True) is None
    ):
        context.result = results.detach(), results._version


def _stand_in(shape: torch.Size, dtype: torch.dtype, gradient: torch.Tensor) -> torch.Tensor:
    """With the gradient itself, the call keeps the layouts of the usual one."""
    if gradient.dtype == dtype and _fake.is_surely(gradient.shape, shape):
        return gradient.detach()
    return torch.empty((), dtype=dtype, device=gradient.device).expand(shape)


def restore(
    op: Form, context: Any, arriving: Sequence[torch.Tensor | None]
) -> tuple[list[Any], torch.Tensor | None, bool]:
    """The forward's arguments, its row values, and whether its result replaces its input."""
    result = context.result
    if result is not None and not torch.compiler.is_dynamo_compiling():
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            context.result = None
        try:
            *saved, row_values = context.saved_tensors
        except RuntimeError:
            # The detached result could not pass a second derivative on.
            if result[0]._version != result[1] or torch.is_grad_enabled():
                raise
            arguments = list(context.others)
            arguments[op.signature.tensors[0]] = result[0]
            return arguments, None, True
    else:
        *saved, row_values = context.saved_tensors

    arguments = list(context.others)
    for position, tensor in zip(op.signature.tensors, saved, strict=True):
        if arguments[position] is None:
            arguments[position] = tensor
        else:
            gradient = next(given for given in arriving if given is not None)
            shape, dtype = arguments[position]
            arguments[position] = _stand_in(shape, dtype, gradient)
    return arguments, row_values, False

"""A formula whose backward needs only conditions, as `relu`'s does, saves a mask for its input."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from kiln import _catalogue, _native
from kiln._catalogue import Binding
from kiln._framework import Entry
from kiln.torch import _fake
from kiln.torch._form import Form
from kiln.torch._framework import PROFILED

# Below this, a mask has a byte for each element, as a launch that packs bits takes longer to plan.
_LEAST_PACKED = 1 << 16

# The forward that also gives the mask; or None for a variant that needs more than conditions.
_forwards: dict[tuple[Any, ...], Callable[..., Any] | None] = {}


def _bind(op: Form, arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
    masked = _catalogue.read_operator(_native.describe_part(op.operator.handle, "masked"))
    names = (*op.signature.names, *masked.names[len(arguments) :])
    binding = Binding(masked.handle, PROFILED, Entry.ARRAYS, names, profiled_as=f"kiln::{op.name}")
    try:
        binding._replace(entry=Entry.LAYOUTS).bind()(*_fake.layouts(arguments), 1, -1)
    except _native.KernelError:
        return None
    op.part("backward", "masked")
    return binding.bind()


def _packing(x: torch.Tensor) -> tuple[int, int]:
    """Returns how many elements share a byte of the mask, and the dimension that is packed."""
    if x.numel() >= _LEAST_PACKED:
        for dim, (size, stride) in enumerate(zip(x.shape, x.stride(), strict=True)):
            if stride == 1 and size % 8 == 0:
                return 8, dim
    return 1, -1


def call(op: Form, arguments: tuple[Any, ...]) -> torch.Tensor | None:
    """Returns the operator's result, or None if its backward needs the input and not a mask."""
    key = op, *op.signature.variant(arguments)
    if key not in _forwards:
        _forwards[key] = _bind(op, arguments)
    if (forward := _forwards[key]) is None:
        return None
    try:
        result: torch.Tensor = _function_for(op).apply_directly(forward, *arguments)[0]
    except _native.CacheMiss:  # A frozen cache may have only the plain variants.
        return None
    return result


def _forward(op: Form, context: Any, forward: Callable[..., Any], *arguments: Any) -> Any:
    """The second result is empty, and ties a second derivative to the input, which gets zeros."""
    position = op.signature.tensors[0]
    x = arguments[position]
    packing = _packing(x)
    result, mask = forward(*arguments, *packing)
    context.around = arguments[:position], (*arguments[position + 1 :], x.dtype, *packing)
    link = x.new_empty(0)
    context.save_for_backward(mask, link)
    return result, link


def _backward(op: Form, context: Any, grad: torch.Tensor, _: torch.Tensor) -> tuple[Any, ...]:
    mask, link = context.saved_tensors
    before, after = context.around
    gradient = op.part("backward", "masked").overload(grad, *before, mask, *after)
    gradients = [None] * len(context.needs_input_grad)
    gradients[len(before) + 1] = gradient - link.sum() if torch.is_grad_enabled() else gradient
    return tuple(gradients)


@functools.cache
def _function_for(op: Form) -> Any:
    return op.autograd_function(_forward, _backward)

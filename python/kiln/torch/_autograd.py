"""Autograd: an operator saves what its backward reads, and that backward is an operator in turn."""

import functools
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from kiln import _arguments, _native
from kiln._catalogue import ALL_OUTPUTS
from kiln._framework import Entry
from kiln.torch import _keeping, _masks, _savings, _tangents
from kiln.torch._form import Form


def dispatch(op: Form, keys: Any, *given: Any) -> Any:
    """The dispatcher's kernel."""
    has_tangents = _tangents.are_among(given)
    if not has_tangents and not (torch.is_grad_enabled() and torch._C._any_requires_grad(*given)):
        return _redispatch(op, keys, given)
    if op.in_place:
        raise _native.Error(
            f"{op.overload} has no gradient; call the function {op.name}, which has one"
        )
    if has_tangents:
        return _tangents.push(op, given)
    if not torch._C._are_functorch_transforms_active():
        return _function_for(op).apply(keys, *given)
    # As for PyTorch's own operators, each level of `torch.func` calls this kernel in turn.
    with enable_single_level_autograd_function():
        return _function_for(op).apply_directly(keys, *given)


def differentiate(op: Form, *arguments: Any) -> Any:
    """The same for plain tensors, to which the dispatcher would add several times this cost."""
    if op.may_have_mask and (result := _masks.call(op, arguments)) is not None:
        return result
    return _function_for(op).apply_directly(None, *arguments)


def _redispatch(op: Form, keys: Any, given: tuple[Any, ...]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op.overload.redispatch(keys & torch._C._after_autograd_keyset, *given)


def _forward(op: Form, context: Any, keys: Any, *given: Any) -> Any:
    arguments, wanted = (given, ALL_OUTPUTS) if keys is None else op.split(given)
    # A lone output has a gradient whenever the backward runs.
    if op.signature.num_outputs > 1 and op.operator.takes_absent_gradients:
        context.set_materialize_grads(False)
    if keys is None:
        results, row_values = op.native(Entry.ARRAYS, saves=True)(*arguments)
    else:
        results, row_values = _forward_below(op, context, keys, given), None
    context.were_wanted = wanted
    _keeping.keep(op, context, arguments, results, row_values)
    return results


def _forward_below(op: Form, context: Any, keys: Any, given: tuple[Any, ...]) -> Any:
    for parameter, needed in zip(
        op.operator.parameters, context.needs_input_grad[1:], strict=False
    ):
        if needed and parameter.kind == "scalar" and op.order == 0:
            raise _arguments.refusal(
                op.operator.name, parameter.name, "gets no gradient; detach it"
            )
    if not torch._C._are_functorch_transforms_active():
        return _redispatch(op, keys, given)
    # A function's forward turns both modes off, but the levels below need them.
    with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
        return _redispatch(op, keys, given)


def _backward(op: Form, context: Any, *arriving: Any) -> tuple[torch.Tensor | None, ...]:
    gradients: list[torch.Tensor | None] = [None] * len(context.needs_input_grad)
    if all(gradient is None for gradient in arriving):
        return tuple(gradients)
    arguments, row_values, is_from_output = _keeping.restore(op, context, arriving)
    if is_from_output:
        from_output = op.part("backward_from_output")
        gradients[op.signature.tensors[0] + 1] = from_output.overload(*arriving, *arguments)
        return tuple(gradients)
    if op.name == "sum":
        gradients[1] = _spread(arriving[0], *arguments)
        return tuple(gradients)
    if op.order:
        arriving = _without_unwanted(op, arriving, context.were_wanted, arguments)
    wanted = _keeping.wanted_gradients(op, context.needs_input_grad)
    copies: list[tuple[int, int]] = []
    has_absent = len(arriving) > 1 and any(gradient is None for gradient in arriving)
    if has_absent or (op.operator.finds_copies and len(op.signature.tensors) > 1):
        wanted, copies = _savings.find(op, arriving, arguments, wanted)

    results = iter(
        _run_backward(op.backward(), (*arriving, *arguments), wanted, row_values) if wanted else ()
    )
    for output, position in enumerate(op.signature.tensors):
        if wanted >> output & 1:
            gradients[position + 1] = next(results)
    for output, source in copies:
        gradients[op.signature.tensors[output] + 1] = (
            arriving[source]
            if source < len(arriving)
            else gradients[op.signature.tensors[source - len(arriving)] + 1]
        )
    return tuple(gradients)


def _spread(gradient: torch.Tensor, x: torch.Tensor, dim: int, keepdim: bool) -> torch.Tensor:
    """The gradient of `sum` is a view, as PyTorch's is, so that nothing has to write it out."""
    return (gradient if keepdim or x.ndim == 0 else gradient.unsqueeze(dim)).expand(x.shape)


def _run_backward(
    backward: Form, arguments: tuple[Any, ...], wanted: int, row_values: torch.Tensor | None
) -> Any:
    # Compiled autograd traces this function, even after an eager forward.
    if not torch.compiler.is_dynamo_compiling():
        if row_values is None:
            results = backward.native(Entry.SHORTCUT, wanted)(*arguments)
        else:
            results = backward.native(Entry.SHORTCUT, wanted, saves=True)(row_values, *arguments)
        if results is not NotImplemented:
            return results
    packed = backward.overload(*arguments, wanted)
    packed = packed if isinstance(packed, tuple) else (packed,)
    return [result for output, result in enumerate(packed) if wanted >> output & 1]


def _without_unwanted(
    op: Form, arriving: tuple[Any, ...], were_wanted: int, arguments: list[Any]
) -> tuple[Any, ...]:
    """A backward's outputs are like its last tensors, but one that was not wanted is empty."""
    likes = [arguments[position] for position in op.signature.tensors[-len(arriving) :]]
    return tuple(
        gradient
        if were_wanted >> output & 1
        else None
        if op.operator.takes_absent_gradients or like is None
        else torch.zeros_like(like)
        for output, (gradient, like) in enumerate(zip(arriving, likes, strict=True))
    )


@functools.cache
def _function_for(op: Form) -> Any:
    return op.autograd_function(_forward, _backward)

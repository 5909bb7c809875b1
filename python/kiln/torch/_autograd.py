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
from kiln.torch._framework import is_checkpointed


def dispatch(op: Form, keys: Any, *given: Any) -> Any:
    """Implements the operator for the dispatcher's Autograd key."""
    has_tangents = _tangents.are_among(given)
    needs_gradient = torch.is_grad_enabled() and torch._C._any_requires_grad(*given)
    if not (has_tangents or needs_gradient):
        return _redispatch(op, keys, given)
    if op.in_place:
        raise _native.Error(
            f"{op.overload} has no gradient; call the function {op.name}, which has one"
        )
    if not needs_gradient:
        return _tangents.push(op, given)
    if not torch._C._are_functorch_transforms_active():
        return _apply(op, keys, given)
    # As for PyTorch's own operators, each level of `torch.func` calls this kernel in turn.
    with enable_single_level_autograd_function():
        return _apply(op, keys, given)


def differentiate(op: Form, *arguments: Any) -> Any:
    """Records a call on plain tensors for autograd, and avoids the dispatcher's overhead."""
    if op.may_have_mask and not is_checkpointed():
        result = _masks.call(op, arguments)
        if result is not None:
            return result
    return _apply(op, None, arguments)


def _apply(op: Form, keys: Any, given: tuple[Any, ...]) -> Any:
    results = _function_for(op).apply_directly(keys, *given)
    return results[0] if op.saves_result and isinstance(results, tuple) else results


def _redispatch(op: Form, keys: Any, given: tuple[Any, ...]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op.overload.redispatch(keys & torch._C._after_autograd_keyset, *given)


def _forward(op: Form, context: Any, keys: Any, *given: Any) -> Any:
    arguments, wanted = (given, ALL_OUTPUTS) if keys is None else op.split(given)
    # A lone output has a gradient whenever the backward runs.
    if op.signature.num_outputs > 1 and op.operator.takes_absent_gradients:
        context.set_materialize_grads(False)
    has_tangents = keys is not None and _tangents.are_among(given)
    if keys is not None:
        results, row_values = _forward_below(op, context, keys, given), None
        if has_tangents:
            context.dual_call = given, results
            context.set_materialize_grads(False)
    else:
        results, row_values = op.native(Entry.ARRAYS, saves=True)(*arguments)
        if row_values is not None and is_checkpointed():
            row_values = None
    context.were_wanted = wanted
    return _keeping.keep(op, context, arguments, results, row_values, has_tangents=has_tangents)


def _jvp(op: Form, context: Any, _keys: None, *tangents: Any) -> Any:
    given, results = context.dual_call
    del context.dual_call
    pushed = _tangents.of_results(op, given, tangents, results)
    return tuple(pushed) if len(pushed) > 1 else pushed[0]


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
    if context.trackers:
        return _backward_from_either(op, context, *arriving)
    arguments, row_values = _keeping.restore(op, context, arriving)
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


def _backward_from_either(
    op: Form, context: Any, grad: Any, grad_of_input: Any, grad_of_result: Any
) -> tuple[torch.Tensor | None, ...]:
    """Computes the gradient from the saved input or the saved result, whichever is unmodified.

    `grad_of_input` and `grad_of_result` come from a second derivative, through the aliases that
    `_keeping.keep` saves.
    """
    position = op.signature.tensors[0]
    arguments, row_values, has_result = _keeping.restore_either(op, context)
    gradient = None
    if (grad := _sum_of(grad, grad_of_result)) is not None and has_result:
        gradient = op.part("backward_from_output").overload(grad, *arguments)
    elif grad is not None:
        (gradient,) = _run_backward(op.backward(), (grad, *arguments), 1, row_values)
    gradients: list[torch.Tensor | None] = [None] * len(context.needs_input_grad)
    gradients[position + 1] = _sum_of(gradient, grad_of_input)
    return tuple(gradients)


def _sum_of(a: torch.Tensor | None, b: torch.Tensor | None) -> torch.Tensor | None:
    return a if b is None else b if a is None else a + b


def _spread(gradient: torch.Tensor, x: torch.Tensor, dim: int, keepdim: bool) -> torch.Tensor:
    """The gradient of `sum` is a view, as PyTorch's is, so that nothing has to write it out."""
    return (gradient if keepdim or x.ndim == 0 else gradient.unsqueeze(int(dim))).expand(x.shape)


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
    return op.autograd_function(_forward, _backward, jvp=_jvp)

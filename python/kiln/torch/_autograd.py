"""Autograd: an operator saves its tensors, and its backward is an operator in turn."""

import functools
from typing import Any

import torch

from kiln import _arguments, _native
from kiln._catalogue import ALL_OUTPUTS
from kiln._framework import Entry
from kiln.torch import _savings
from kiln.torch._form import Form
from kiln.torch._framework import in_forward_mode


def dispatch(op: Form, keys: Any, *given: Any) -> Any:
    """The dispatcher's kernel."""
    if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*given)) and not _has_tangents(
        given
    ):
        return _redispatch(op, keys, given)
    if op.in_place:
        raise _native.Error(
            f"{op.overload} has no gradient; call the function {op.name}, which has one"
        )
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError(
            f"{op.overload} has no gradient under torch.func; use torch.autograd"
        )
    return _function_for(op).apply(keys, *given)


def differentiate(op: Form, *arguments: Any) -> Any:
    """The same for plain tensors, to which the dispatcher would add several times this cost."""
    return _function_for(op).apply_directly(None, *arguments)


def _has_tangents(given: tuple[Any, ...]) -> bool:
    return in_forward_mode() and any(
        isinstance(argument, torch.Tensor)
        and torch.autograd.forward_ad.unpack_dual(argument).tangent is not None
        for argument in given
    )


def _redispatch(op: Form, keys: Any, given: tuple[Any, ...]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op.overload.redispatch(keys & torch._C._after_autograd_keyset, *given)


def _forward(op: Form, context: Any, keys: Any, *given: Any) -> Any:
    arguments, wanted = (given, ALL_OUTPUTS) if keys is None else op.split(given)
    others = list(arguments)
    tensors = [arguments[position] for position in op.signature.tensors]
    for position in op.signature.tensors:
        others[position] = None
    context.call = others, wanted
    # A lone output has a gradient whenever the backward runs.
    if op.signature.num_outputs > 1 and op.operator.takes_absent_gradients:
        context.set_materialize_grads(False)
    if keys is None:
        results, row_values = op.native(Entry.ARRAYS, saves=True)(*arguments)
        context.save_for_backward(*tensors, row_values)
        return results

    context.save_for_backward(*tensors, None)
    for parameter, needed in zip(
        op.operator.parameters, context.needs_input_grad[1:], strict=False
    ):
        if needed and parameter.kind == "scalar" and op.order == 0:
            raise _arguments.refusal(
                op.operator.name, parameter.name, "gets no gradient; detach it"
            )
    return _redispatch(op, keys, given)


def _backward(op: Form, context: Any, *arriving: Any) -> tuple[torch.Tensor | None, ...]:
    others, were_wanted = context.call
    arguments = list(others)
    *saved, row_values = context.saved_tensors
    needed = context.needs_input_grad
    wanted = 0
    for output, position in enumerate(op.signature.tensors):
        arguments[position] = saved[output]
        if position + 1 < len(needed) and needed[position + 1]:
            wanted |= 1 << output
    gradients: list[torch.Tensor | None] = [None] * len(needed)
    if op.name == "sum" and arriving[0] is not None:
        gradients[1] = _spread(arriving[0], *arguments)
        return tuple(gradients)
    if op.order:
        arriving = _without_unwanted(op, arriving, were_wanted, saved)
    copies: list[tuple[int, int]] = []
    has_absent = len(arriving) > 1 and any(gradient is None for gradient in arriving)
    if has_absent or (op.operator.finds_copies and len(saved) > 1):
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
    op: Form, arriving: tuple[Any, ...], were_wanted: int, saved: list[Any]
) -> tuple[Any, ...]:
    """A backward's outputs are like its last tensors, but one that was not wanted is empty."""
    return tuple(
        gradient
        if were_wanted >> output & 1
        else None
        if op.operator.takes_absent_gradients or like is None
        else torch.zeros_like(like)
        for output, (gradient, like) in enumerate(
            zip(arriving, saved[-len(arriving) :], strict=True)
        )
    )


def _refuse_tangents(op: Form, context: Any, *tangents: Any) -> None:
    raise NotImplementedError(f"{op.overload} has no forward-mode derivative")


@functools.cache
def _function_for(op: Form) -> Any:
    """A class for each operator, so that `grad_fn` and profiles have its name."""
    methods: dict[str, Any] = {
        "forward": functools.partial(_forward, op),
        # Compiled autograd takes only a plain function.
        "backward": lambda context, *arriving: _backward(op, context, *arriving),
        "jvp": functools.partial(_refuse_tangents, op),
    }
    function: Any = type(
        f"Kiln{op.operator.layer_name}{'Backward' * op.order}",
        (torch.autograd.Function,),
        {name: staticmethod(method) for name, method in methods.items()},
    )
    # `apply` itself only adds what the transforms of `torch.func` need.
    function.apply_directly = super(torch.autograd.Function, function).apply
    return function

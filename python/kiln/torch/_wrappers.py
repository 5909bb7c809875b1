"""Defines an operator's `torch.ops.kiln` forms, and the functions through which users call them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch

from kiln import _catalogue, _native
from kiln._catalogue import Operator, Parameter
from kiln._framework import Entry
from kiln._functions import make_function
from kiln.torch._op import Op
from kiln.torch._signature import Signature, with_pytorch_default

Function: TypeAlias = Callable[..., Any]

_BODY = """
  if not _kiln_is_compiling():
   _kiln_result = _kiln_shortcut({0})
   if _kiln_result is not NotImplemented:
    return _kiln_result
  return _kiln_dispatch({0})"""

_IN_PLACE_BODY = """
  if inplace:
   return _kiln_in_place({0})"""


def _define(operator: Operator, name: str, *, in_place: bool) -> tuple[Function, Function]:
    """Gives the way past the dispatcher, and the way through it."""
    signature = Signature(operator.parameters, operator.num_outputs)
    forms = [Op(operator, name, signature, in_place=in_place)]
    if operator.has_tensor_scalars:
        signature = signature.with_tensor_scalars()
        forms.append(Op(operator, name, signature, in_place=in_place, tensor_scalars=True))
    if not in_place:
        # A compiled graph from PyTorch's cache names these before any backward has run.
        for form in forms:
            form.backward()
    dispatch = forms[0].overload
    if operator.has_tensor_scalars:
        dispatch = _by_type_of_scalars(operator, dispatch, forms[1].overload)
    return forms[0].native(Entry.SHORTCUT), dispatch


def _by_type_of_scalars(operator: Operator, on_numbers: Function, on_tensors: Function) -> Function:
    scalars = {i: p.name for i, p in enumerate(operator.parameters) if p.kind == "scalar"}
    name = operator.name

    def dispatch(*arguments: Any) -> Any:
        tensors = [arguments[i] for i in scalars if isinstance(arguments[i], torch.Tensor)]
        if not tensors:
            return on_numbers(*arguments)
        device = next(a for a in arguments if isinstance(a, torch.Tensor)).device
        converted = list(arguments)
        for position, parameter in scalars.items():
            scalar = arguments[position]
            if not isinstance(scalar, torch.Tensor):
                converted[position] = torch.full(
                    (), scalar, dtype=_widest(arguments[0]), device=device
                )
            elif scalar.dim() != 0:
                raise _native.Error(
                    f"{name}: '{parameter}' takes a number, or a tensor with no dimensions"
                )
            elif scalar.device.type == "cpu":
                converted[position] = scalar.to(device, non_blocking=True)
        return on_tensors(*converted)

    return dispatch


def _widest(like: Any) -> torch.dtype:
    return torch.float64 if getattr(like, "dtype", None) == torch.float64 else torch.float32


def _in_place(mutating: Function, functional: Function) -> Function:
    """PyTorch allows no autograd on an operator that writes to its argument."""

    def dispatch(target: torch.Tensor, *rest: Any) -> torch.Tensor:
        tensors = [argument for argument in (target, *rest) if isinstance(argument, torch.Tensor)]
        if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
            mutating(target, *rest)
            return target
        before = target.clone()
        result = functional(
            before, *[before if argument is target else argument for argument in rest]
        )
        if result.shape != target.shape or result.is_floating_point() > target.is_floating_point():
            # The mutating form refuses these by name.
            with torch.no_grad():
                mutating(target, *rest)
        return target.copy_(result)

    return dispatch


def _wrap(
    operator: Operator,
    name: str,
    shortcut: Function,
    dispatch: Function,
    in_place: Function | None = None,
) -> Function:
    arguments = ", ".join(operator.names)
    parameters = operator.parameters
    body = _BODY.format(arguments)
    helpers = {
        "_kiln_is_compiling": torch.compiler.is_dynamo_compiling,
        "_kiln_shortcut": shortcut,
        "_kiln_dispatch": dispatch,
    }
    if in_place is not None and "inplace" not in operator.names:
        parameters += (Parameter("inplace", "boolean", default=False),)
        body = _IN_PLACE_BODY.format(arguments) + body
        helpers["_kiln_in_place"] = in_place
    return make_function(name, parameters, body, helpers)


def make_functions(operators: Iterable[Operator], suffix: str = "") -> dict[str, Function]:
    """`suffix` is added to the names in `torch.ops.kiln`."""
    functions = {}
    for operator in operators:
        operator = operator._replace(
            parameters=tuple(map(with_pytorch_default, operator.parameters))
        )
        shortcut, dispatch = _define(operator, operator.name + suffix, in_place=False)
        in_place = None
        if operator.has_in_place:
            own_shortcut, mutating = _define(operator, f"{operator.name}{suffix}_", in_place=True)
            name = f"{operator.name}_"
            in_place = functions[name] = _wrap(
                operator, name, own_shortcut, _in_place(mutating, dispatch)
            )
        functions[operator.name] = _wrap(operator, operator.name, shortcut, dispatch, in_place)
    return functions


LIBRARY = make_functions(_catalogue.LIBRARY)

"""Defines an operator's `torch.ops.kiln` forms, and the functions through which users call them."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch

from kiln import _arguments, _catalogue, _lists, _native, _roles
from kiln._catalogue import Operator, Parameter
from kiln._epilogues import Epilogues
from kiln._framework import Entry
from kiln._functions import make_function
from kiln.torch import _options, _values
from kiln.torch._framework import in_forward_mode
from kiln.torch._op import Op
from kiln.torch._signature import Signature, with_pytorch_default

Function: TypeAlias = Callable[..., Any]


_BODY = """
  if not _kiln_is_compiling():
   _kiln_result = _kiln_shortcut({0})
   if _kiln_result is not NotImplemented:
    return _kiln_result{1}
  return _kiln_dispatch({0})"""

_IN_PLACE_BODY = """
  if inplace is not False and _kiln_is_set(inplace):
   return _kiln_in_place({0})"""


def _define(operator: Operator, name: str, *, in_place: bool) -> tuple[Function, Function]:
    """Defines the operator. Returns a call that bypasses the dispatcher, and one that uses it."""
    signature = Signature(operator.parameters, operator.num_outputs)
    forms = [Op(operator, name, signature, in_place=in_place)]
    if operator.has_tensor_scalars:
        signature = signature.with_tensor_scalars()
        forms.append(Op(operator, name, signature, in_place=in_place, tensor_scalars=True))
    if not in_place:
        # A compiled graph from PyTorch's cache names these before any backward has run.
        for form in forms:
            form.backward()
        forms[0].go_past_dispatcher(forms[0].overload.overloadpacket)
    on_tensors = forms[1].overload if operator.has_tensor_scalars else None
    return forms[0].native(Entry.SHORTCUT), _dispatcher(operator, forms[0].overload, on_tensors)


def _dispatcher(operator: Operator, on_numbers: Function, on_tensors: Function | None) -> Function:
    """Returns a function that chooses the overload and checks the arguments.

    Its errors name the parameter. The dispatcher would accept some bad arguments, and report others
    obscurely.
    """
    name, parameters = operator.name, operator.parameters
    kinds = [parameter.kind for parameter in parameters]

    def dispatch(*given: Any) -> Any:
        has_tensor_scalars = False
        arguments = []
        for parameter, argument in zip(parameters, given, strict=True):
            if parameter.kind == "tensor":
                _values.check_tensor(name, parameter.name, argument)
            elif (
                parameter.kind == "scalar"
                and on_tensors is not None
                and isinstance(argument, torch.Tensor)
            ):
                if argument.dim() != 0:
                    problem = "takes a number, or a tensor with no dimensions"
                    raise _arguments.refusal(name, parameter.name, problem)
                has_tensor_scalars = True
            else:
                argument = _values.plain(name, parameter, argument)
                has_tensor_scalars |= parameter.kind == "scalar" and _values.is_changing(argument)
                if parameter.kind == "choice" and isinstance(argument, int):
                    problem = f"takes an enumerator's name, and the value {argument} has none"
                    raise _arguments.refusal(name, parameter.name, problem, is_type=True)
                if parameter.kind == "integer" and parameter.choices and isinstance(argument, str):
                    argument = next(
                        value for value, label in parameter.choices if label == argument
                    )
            arguments.append(argument)
        if on_tensors is not None and has_tensor_scalars:
            return on_tensors(*_scalars_as_tensors(kinds, arguments))
        return on_numbers(*arguments)

    return dispatch


def _scalars_as_tensors(kinds: list[str], arguments: list[Any]) -> list[Any]:
    inputs = [
        argument
        for kind, argument in zip(kinds, arguments, strict=True)
        if kind == "tensor" and argument is not None
    ]
    device = inputs[0].device
    dtype = torch.float64 if any(x.dtype == torch.float64 for x in inputs) else torch.float32
    converted = list(arguments)
    for position, scalar in enumerate(arguments):
        if kinds[position] == "scalar" and _values.is_changing(scalar):
            # Arithmetic is the one use of a float for which the compiler does not fix its value.
            converted[position] = torch.ones((), dtype=dtype, device=device) * scalar
        elif kinds[position] == "scalar" and not isinstance(scalar, torch.Tensor):
            converted[position] = torch.full((), scalar, dtype=dtype, device=device)
        elif kinds[position] == "scalar" and scalar.device.type == "cpu":
            converted[position] = scalar.to(device, non_blocking=True)
    return converted


def _make_seed(like: torch.Tensor, seed: int | torch.Tensor | None) -> torch.Tensor:
    """Draws a seed from PyTorch's generator, so that `manual_seed`, graphs and checkpoints work."""
    if seed is None:
        return torch.randint(2**62, (), device=like.device)
    return seed if isinstance(seed, torch.Tensor) else torch.full((), seed, device=like.device)


def _in_place(mutating: Function, functional: Function) -> Function:
    """PyTorch allows no autograd on an operator that writes to its argument.

    Inductor, as of PyTorch 2.11, can also give such an operator a permuted copy of that argument.
    """

    def dispatch(target: torch.Tensor, *rest: Any) -> torch.Tensor:
        if isinstance(target, torch.fx.Proxy):
            return target.copy_(functional(target, *rest))
        tensors = [argument for argument in (target, *rest) if isinstance(argument, torch.Tensor)]
        is_transformed = torch._C._are_functorch_transforms_active()
        if is_transformed or (torch.is_grad_enabled() and any(x.requires_grad for x in tensors)):
            # What the backward saves must not change, and any of them may be a view of the target.
            result = functional(
                *[a.clone() if _shares_memory(a, target) else a for a in (target, *rest)]
            )
        elif torch.compiler.is_compiling() or target.is_neg() or in_forward_mode():
            result = functional(target, *rest)
        else:
            mutating(target, *rest)
            return target
        if result.shape != target.shape or result.is_floating_point() > target.is_floating_point():
            # The mutating form refuses these by name.
            with torch.no_grad():
                mutating(target, *rest)
        return target.copy_(result)

    return dispatch


def _shares_memory(argument: Any, target: torch.Tensor) -> bool:
    if not isinstance(argument, torch.Tensor):
        return False
    argument_base, target_base = (x if x._base is None else x._base for x in (argument, target))
    return argument_base is target_base


def _wrap(
    operator: Operator,
    name: str,
    shortcut: Function,
    dispatch: Function,
    general: Function,
    in_place: Function | None = None,
) -> Function:
    arguments = ", ".join(operator.names)
    parameters, start, helpers = _roles.prelude(operator, _make_seed)
    branches = _lists.branches(operator, in_place=name != operator.name)
    body = start + branches.for_options + _BODY.format(arguments, branches.for_lists)
    helpers |= {
        "_kiln_is_compiling": torch.compiler.is_dynamo_compiling,
        "_kiln_shortcut": shortcut,
        "_kiln_dispatch": dispatch,
        "_kiln_is_list": _lists.is_list,
        "_kiln_general": general,
    }
    if in_place is not None and "inplace" not in operator.names:
        parameters += (Parameter("inplace", "boolean", default=False),)
        body = _IN_PLACE_BODY.format(arguments) + body
        helpers["_kiln_in_place"] = in_place
        helpers["_kiln_is_set"] = functools.partial(_arguments.boolean, name, "inplace")
    return make_function(name, parameters, body, helpers, options=branches.options)


def make_functions(operators: Iterable[Operator], suffix: str = "") -> dict[str, Function]:
    """`suffix` is added to the names in `torch.ops.kiln`."""
    functions = {}
    for operator in operators:
        operator = operator._replace(
            parameters=tuple(map(with_pytorch_default, operator.parameters))
        )
        shortcut, dispatch = _define(operator, operator.name + suffix, in_place=False)
        general = _options.bind(operator, suffix, dispatch, _define_functional)
        in_place = None
        if operator.has_in_place:
            in_place_shortcut, mutating = _define(
                operator, f"{operator.name}{suffix}_", in_place=True
            )
            name = f"{operator.name}_"
            in_place = functions[name] = _wrap(
                operator, name, in_place_shortcut, _in_place(mutating, dispatch), general
            )
        functions[operator.name] = _wrap(
            operator, operator.name, shortcut, dispatch, general, in_place
        )
        _EPILOGUES.add(functions[operator.name], operator, suffix)
    return functions


def _define_functional(operator: Operator, suffix: str) -> Function:
    return _define(operator, operator.name + suffix, in_place=False)[1]


def _make_function(operator: Operator, suffix: str = "") -> Function:
    return make_functions([operator], suffix)[operator.name]


def internal_formula(name: str) -> Function:
    """Returns the function of an unlisted formula, whose name starts with "kiln."."""
    operator = _catalogue.read_operator(_native.describe_formula(name))
    return _make_function(operator._replace(has_tensor_scalars=False))


def _as_pytorch_dropout(drop: Function) -> Function:
    """Makes dropout behave as PyTorch's does when its result is not random.

    It then draws no seed, and it returns the input itself if nothing is dropped.
    """

    @functools.wraps(drop)
    def dropout(
        input: Any, p: Any = 0.5, training: Any = True, seed: Any = None, *rest: Any, **named: Any
    ) -> Any:
        # Only `inplace` may follow, and `drop` refuses anything else.
        is_plain = len(rest) + len(named) <= 1 and all(name == "inplace" for name in named)
        for inplace in (*rest, *named.values()) if is_plain else ():
            _arguments.boolean("dropout", "inplace", inplace)
        p = _values.plain("dropout", Parameter("p", "scalar"), p)
        is_known = isinstance(p, (int, float)) and not isinstance(training, torch.fx.Proxy)
        if (
            is_plain
            and is_known
            and isinstance(input, (torch.Tensor, torch.fx.Proxy))
            and 0 <= p <= 1
        ):
            if not _arguments.boolean("dropout", "training", training) or p == 0:
                return input
            if p == 1 and seed is None:
                seed = 0
        return drop(input, p, training, seed, *rest, **named)

    return dropout


_EPILOGUES: Epilogues = Epilogues(_make_function)
LIBRARY = _EPILOGUES.extend(make_functions(_catalogue.LIBRARY), _values.run_while_tracing)
LIBRARY |= {name: _as_pytorch_dropout(LIBRARY[name]) for name in ("dropout", "dropout_")}

"""Formulas on lists of arrays, and with outputs that the caller gives. These have no gradients."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from kiln import _arguments, _native
from kiln._catalogue import Operator
from kiln._framework import Framework

_Array = TypeVar("_Array")


class TensorList(list[_Array]):
    """A list of arrays that keeps the table of their addresses on the device between calls.

    It may be changed as any list may. Keep it for as long as a CUDA graph that has used it.
    """

    _kiln_table: object = None
    _kiln_in_graphs: tuple[object, ...] = ()

    def _kiln_keep_for_graph(self) -> None:
        if self._kiln_table not in self._kiln_in_graphs:
            self._kiln_in_graphs += (self._kiln_table,)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)


def is_list(value: Any) -> bool:
    """A list of numbers is not, as it was meant for an array."""
    return isinstance(value, (list, tuple)) and (not value or _arguments.is_array(value[0]))


def takes_out(operator: Operator) -> bool:
    return operator.is_formula and "out" not in operator.names


def _bind(operator: Operator, framework: Framework) -> Callable[..., Any]:
    """A function of `out`, which may be None, and then of all of the operator's arguments."""
    name, count = operator.name, operator.num_outputs

    def refuse(out: Any, *given: Any) -> None:
        parameter = next(
            n for n, value in zip(operator.names, given, strict=True) if is_list(value)
        )
        problem = "takes no list, as the operator is not one formula"
        raise _arguments.refusal(name, parameter, problem, is_type=True)

    if not operator.is_formula:
        return refuse
    native = _native.bind_formula(operator.handle, framework, operator.names)

    def call(out: Any, *given: Any) -> Any:
        if out is None:
            results = native(*given)
            return results if count > 1 else results[0]
        if count > 1 and not (isinstance(out, (list, tuple)) and len(out) == count):
            problem = f"takes a tuple of {count} outputs"
            raise _arguments.refusal(name, "out", problem, is_type=True)
        native(*given, *(out if count > 1 else [out]))
        return out

    return call


class Branches(NamedTuple):
    """Lines of a function's body that take the calls with `out` and with lists, if it has them."""

    for_out: str
    for_lists: str
    helpers: dict[str, object]


def branches(operator: Operator, framework: Framework, *, in_place: bool) -> Branches:
    def branch(condition: str, out: str) -> str:
        return f"\n  if {condition}:\n   return _kiln_lists({out}, {', '.join(operator.names)})"

    has_lists = " or ".join(f"_kiln_is_list({name})" for name in operator.tensor_names)
    return Branches(
        branch("out is not None", "out") if takes_out(operator) and not in_place else "",
        branch(has_lists, operator.names[0] if in_place else "None") if has_lists else "",
        {"_kiln_is_list": is_list, "_kiln_lists": _bind(operator, framework)},
    )


def clipping(framework: Framework) -> dict[str, Callable[..., Any]]:
    def global_norm(tensors: Sequence[Any]) -> Any:
        """The Euclidean norm of all of the elements together, with no dimensions."""
        return _native.global_norm(framework, tensors)

    def clip_by_global_norm_(tensors: Sequence[Any], max_norm: float) -> Any:
        """Scales the tensors so that their norm is at most `max_norm`. Gives the norm they had."""
        return _native.global_norm(framework, tensors, max_norm)

    functions: list[Callable[..., Any]] = [global_norm, clip_by_global_norm_]
    for function in functions:
        function.__qualname__ = function.__name__
    return {function.__name__: function for function in functions}

"""Formulas on lists of arrays, and with outputs that the caller gives. These have no gradients."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from kiln import _arguments, _native
from kiln._catalogue import Operator
from kiln._framework import Framework

_Array = TypeVar("_Array")


class TensorList(list[_Array]):
    """A `TensorList` is a list of arrays that caches the table of their addresses on the device.

    A formula that is given a plain list writes that table at each call. A `TensorList` reuses it
    for as long as its arrays keep their addresses and shapes. You may modify it like any list. Keep
    it alive for as long as any CUDA graph that has used it.

    >>> gradients = kiln.TensorList(p.grad for p in model.parameters())
    >>> norm = kiln.torch.global_norm(gradients)
    """

    _kiln_table: object = None
    _kiln_in_graphs: tuple[object, ...] = ()

    def _kiln_keep_for_graph(self) -> None:
        if self._kiln_table not in self._kiln_in_graphs:
            self._kiln_in_graphs += (self._kiln_table,)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)


def is_list(value: Any) -> bool:
    """Tells whether the value is a list of arrays. A list of numbers does not count."""
    return isinstance(value, (list, tuple)) and (not value or _arguments.is_array(value[0]))


def options_of(operator: Operator, *, in_place: bool = False) -> tuple[str, ...]:
    """Returns the keyword options that a formula's function takes beside its parameters."""
    names = ("out", "dtype") if operator.is_formula and not in_place else ()
    return tuple(name for name in names if name not in operator.names)


def bind(operator: Operator, framework: Framework) -> Callable[..., Any]:
    """Returns a function that takes `out` and `dtype`, or None for each, and then the arguments."""
    name, count = operator.name, operator.num_outputs

    def refuse(out: Any, dtype: Any, *given: Any) -> None:
        parameter = next(
            n for n, value in zip(operator.names, given, strict=True) if is_list(value)
        )
        problem = "takes no list, as only operators that are a single formula accept lists"
        raise _arguments.refusal(name, parameter, problem, is_type=True)

    if not operator.is_formula:
        return refuse
    native = _native.bind_formula(operator.handle, framework, operator.names)

    def call(out: Any, dtype: Any, *given: Any) -> Any:
        dtype = None if dtype is None else _arguments.dtype_name(name, "dtype", dtype)
        if out is None:
            results = native(dtype, *given)
            return results if count > 1 else results[0]
        native(dtype, *given, *outputs_in(operator, out))
        return out

    return call


def outputs_in(operator: Operator, out: Any) -> Sequence[Any]:
    count = operator.num_outputs
    if count > 1 and not (isinstance(out, (list, tuple)) and len(out) == count):
        problem = f"takes a tuple of {count} outputs"
        raise _arguments.refusal(operator.name, "out", problem, is_type=True)
    return out if count > 1 else [out]


class Branches(NamedTuple):
    """Lines of a function's body that take the calls with options and with lists, if it has them.

    They call the helper `_kiln_general`, which is like what `bind` gives, and `_kiln_is_list`.
    """

    options: tuple[str, ...]
    for_options: str
    for_lists: str


def branches(operator: Operator, *, in_place: bool) -> Branches:
    options = options_of(operator, in_place=in_place)

    def branch(conditions: list[str], out: str) -> str:
        given = ", ".join([out, "dtype" if "dtype" in options else "None", *operator.names])
        return f"\n  if {' or '.join(conditions)}:\n   return _kiln_general({given})" * bool(
            conditions
        )

    return Branches(
        options,
        branch([f"{name} is not None" for name in options], "out" if "out" in options else "None"),
        branch(
            [f"_kiln_is_list({name})" for name in operator.tensor_names],
            operator.names[0] if in_place else "None",
        ),
    )


def clipping(framework: Framework) -> dict[str, Callable[..., Any]]:
    def global_norm(tensors: Sequence[Any]) -> Any:
        """Returns the Euclidean norm of all the elements of all the tensors together.

        The result has no dimensions, and is on the tensors' device.

        >>> norm = global_norm(gradients)
        """
        return _native.global_norm(framework, tensors)

    def clip_by_global_norm_(tensors: Sequence[Any], max_norm: float) -> Any:
        """Scales the tensors in place so that their global norm is at most `max_norm`.

        It returns the norm that they had before, as `global_norm` computes it.

        >>> norm = clip_by_global_norm_(gradients, max_norm=1.0)
        """
        return _native.global_norm(framework, tensors, max_norm)

    functions: list[Callable[..., Any]] = [global_norm, clip_by_global_norm_]
    for function in functions:
        function.__qualname__ = function.__name__
    return {function.__name__: function for function in functions}

"""Parameters that a function takes in another form than its operator does."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kiln import _arguments
from kiln._catalogue import Operator, Parameter
from kiln._lists import is_list

# As in <kiln/operator.h> and <kiln/shape.h>.
_SEVERAL_DIMENSIONS = 1 << 32
_MAX_RANK = 12


class Prelude(NamedTuple):
    """The function's own parameters, and the start of its body, which converts them."""

    parameters: tuple[Parameter, ...]
    text: str
    helpers: dict[str, object]


def _count_dimensions(function: str, name: str, first: Any, shape: int | Sequence[int]) -> int:
    if is_list(first):  # The call refuses it by name.
        return 0
    sizes = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    if not sizes or tuple(first.shape[-len(sizes) :]) != sizes:
        problem = f"is {list(sizes)}, but the input's shape is {list(first.shape)}"
        raise _arguments.refusal(function, name, problem)
    return len(sizes)


def _encode_dimensions(function: str, name: str, first: Any, given: Any) -> int:
    """One dimension stands for itself. None means all of them, as an empty list does."""
    are_several = given is None or isinstance(given, (tuple, list))
    bits = _SEVERAL_DIMENSIONS
    for item in (given or ()) if are_several else (given,):
        dim: int = _arguments.plain(function, (name, "integer", ()), item)
        if not -_MAX_RANK <= dim < _MAX_RANK:
            problem = f"is {dim}, but a tensor has at most {_MAX_RANK} dimensions"
            raise _arguments.refusal(function, name, problem)
        if not are_several:
            return dim
        if bits >> (dim + _MAX_RANK) & 1:
            raise _arguments.refusal(function, name, f"names dimension {dim} twice")
        bits |= 1 << (dim + _MAX_RANK)
    return bits


def counted_from_the_end(dims: int, rank: int) -> int:
    """Re-encodes dimensions as negative ones, which stay valid if leading dimensions are added."""
    if dims < _SEVERAL_DIMENSIONS:
        return dims - rank if dims >= 0 else dims
    listed = [dim for dim in range(-_MAX_RANK, _MAX_RANK) if dims >> (dim + _MAX_RANK) & 1]
    return _encode_dimensions("", "", None, [dim % rank - rank for dim in listed or range(rank)])


def _seed(make: Callable[[Any, Any], Any], function: str, name: str, first: Any, seed: Any) -> Any:
    """`make` takes None, an int or an array."""
    if is_list(first):  # The call refuses it by name.
        return None
    if seed is not None and not _arguments.is_array(seed):
        seed = _arguments.seed(function, name, seed)
    return make(first, seed)


def _number_or_nan(first: Any, number: float | None) -> float:
    return math.nan if number is None else number


def prelude(operator: Operator, make_seed: Callable[[Any, Any], Any]) -> Prelude:
    """A conversion takes the function's first argument, and then the one that it converts."""
    text = ""
    helpers: dict[str, object] = {}
    for name, role in operator.roles.items():
        count = functools.partial(_count_dimensions, operator.name, name)
        helpers[f"_kiln_{name}"] = {
            "seed": functools.partial(_seed, make_seed, operator.name, name),
            "trailing_shape": count,
            "optional": _number_or_nan,
            "dimensions": functools.partial(_encode_dimensions, operator.name, name),
        }[role]
        text += f"\n  {name} = _kiln_{name}({operator.names[0]}, {name})"
    optional = [name for name, role in operator.roles.items() if role == "optional"]
    parameters = tuple(
        p._replace(default=None) if p.name in optional else p for p in operator.parameters
    )
    return Prelude(parameters, text, helpers)

"""Parameters that a function takes in another form than its operator does."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kiln import _native
from kiln._catalogue import Operator, Parameter


class Prelude(NamedTuple):
    """The function's own parameters, and the start of its body, which converts them."""

    parameters: tuple[Parameter, ...]
    text: str
    helpers: dict[str, object]


def _count_dimensions(label: str, first: Any, shape: int | Sequence[int]) -> int:
    sizes = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    if not sizes or tuple(first.shape[-len(sizes) :]) != sizes:
        raise _native.Error(
            f"{label} is {list(sizes)}, but the input's shape is {list(first.shape)}"
        )
    return len(sizes)


def _number_or_nan(first: Any, number: float | None) -> float:
    return math.nan if number is None else number


def prelude(operator: Operator, make_seed: Callable[[Any, Any], Any]) -> Prelude:
    """A conversion takes the function's first argument, and then the one that it converts."""
    text = ""
    helpers: dict[str, object] = {}
    for name, role in operator.roles.items():
        count = functools.partial(_count_dimensions, f"{operator.name}: '{name}'")
        helpers[f"_kiln_{name}"] = {
            "seed": make_seed,
            "trailing_shape": count,
            "optional": _number_or_nan,
        }[role]
        text += f"\n  {name} = _kiln_{name}({operator.names[0]}, {name})"
    optional = [name for name, role in operator.roles.items() if role == "optional"]
    parameters = tuple(
        p._replace(default=None) if p.name in optional else p for p in operator.parameters
    )
    return Prelude(parameters, text, helpers)

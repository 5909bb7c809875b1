"""The one rule by which a Python object becomes an argument that is not a tensor.

Nothing is rounded or taken for its truth: an object is converted only if it stands for exactly one
value of its parameter. `torch.compile` traces this module.
"""

import numbers
from collections.abc import Mapping
from typing import Any

from kiln import _native

# C++ gives the names of an enum's values only up to this one.
_LAST_NAMED_VALUE = 15


def refusal(
    function: str, name: str, problem: str, *, is_type: bool = False
) -> _native.ArgumentError:
    """Returns an error with the message "function: 'name' problem"."""
    kind = _native.ArgumentTypeError if is_type else _native.ArgumentError
    error = kind(f"{function}: '{name}' {problem}")
    error.argument = name
    return error


def _wrong(function: str, name: str, wanted: str, value: object) -> _native.ArgumentError:
    shown = repr(value) if isinstance(value, (int, float)) else type(value).__name__
    return refusal(function, name, f"takes {wanted}, not {shown}", is_type=True)


def is_array(value: Any) -> bool:
    """Tells whether the value is an array.

    NumPy's scalars do not count, although `torch.compile` sees them as arrays with no dimensions.
    """
    if type(value).__module__ == "numpy" and hasattr(value, "ndim"):
        return bool(value.ndim != 0)
    return hasattr(type(value), "__dlpack__")


def _number(value: Any) -> Any:
    """Returns the value as an int or a float, or None if it is not a real number."""
    if isinstance(value, (int, float)):
        return value
    # Reading an array could wait for its GPU.
    if is_array(value):
        return None
    if hasattr(value, "ndim"):
        item = value.item()
        if isinstance(item, (int, float, str, complex)):
            return item if isinstance(item, (int, float)) else None
    if hasattr(value, "__index__"):
        return value.__index__()
    is_complex = isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    return float(value) if hasattr(value, "__float__") and not is_complex else None


def integer(function: str, name: str, value: Any) -> int:
    number = _number(value)
    if isinstance(number, float) and number % 1 == 0:
        return int(number)
    if not isinstance(number, int):
        raise _wrong(function, name, "an integer", value)
    return number


def boolean(function: str, name: str, value: Any) -> bool:
    number = False if value is None else _number(value)
    if number is None or (number != 0 and number != 1):
        raise _wrong(function, name, "True or False", value)
    return bool(number)


def _choice(function: str, name: str, choices: Mapping[int, str], value: Any) -> int | str:
    """Returns an enumerator's name, or its value if that combines flags or has no known name."""
    names = list(choices.values())
    if isinstance(value, str):
        if value in names:
            return value
    else:
        number = integer(function, name, value)
        if number in choices:
            return choices[number]
        are_flags = all(bit & (bit - 1) == 0 for bit in choices)
        if (are_flags and number & ~sum(choices) == 0) or not 0 <= number <= _LAST_NAMED_VALUE:
            return number
    listed = "', '".join(names)
    raise refusal(function, name, f"is one of '{listed}', not {value!r}")


def dtype_name(function: str, name: str, dtype: Any) -> str:
    """Returns Kiln's name for a dtype of any library, or for any name of one."""
    try:
        return _native.parse_dtype(getattr(dtype, "__name__", str(dtype)))
    except _native.Error:
        raise refusal(function, name, f"needs one of Kiln's dtypes, not {dtype!r}") from None


def plain(function: str, parameter: tuple[str, str, Any], value: Any) -> Any:
    """Converts an argument. `parameter` holds a name, a kind, and an enum's values and names."""
    name, kind, choices = parameter
    if kind == "dtype":
        return dtype_name(function, name, value)
    if choices:
        return _choice(function, name, dict(choices), value)
    if kind == "boolean":
        return boolean(function, name, value)
    if kind != "scalar":
        return integer(function, name, value)
    number = _number(value)
    if number is None:
        raise _wrong(function, name, "a number", value)
    return number


def seed(function: str, name: str, value: Any) -> int:
    """Converts a seed to an i64. As for `torch.manual_seed`, it may be signed or unsigned."""
    # A bool here was meant for `inplace`, which is in this place in PyTorch's `dropout`.
    if isinstance(value, bool):
        raise _wrong(function, name, "an integer", value)
    number = integer(function, name, value)
    if not -(2**63) <= number < 2**64:
        raise refusal(function, name, "does not fit in 64 bits")
    return number - 2**64 if number >= 2**63 else number

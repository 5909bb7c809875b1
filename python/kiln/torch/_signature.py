"""The arguments of an operator, or of one of its backwards, and their schema."""

import math
from collections.abc import Sequence
from typing import Any

from kiln._catalogue import REQUIRED, Parameter
from kiln.torch._framework import DTYPES

_SCHEMA_TYPES = {
    "tensor": "Tensor",
    "index": "SymInt",
    "scalar": "float",
    "integer": "int",
    "boolean": "bool",
    "choice": "str",
    "dtype": "ScalarType",
}


def with_pytorch_default(parameter: Parameter) -> Parameter:
    if parameter.kind != "dtype" or parameter.default in (REQUIRED, None):
        return parameter
    return parameter._replace(default=DTYPES[parameter.default])


def _spell(default: Any) -> str | None:
    if isinstance(default, str):
        return f'"{default}"'
    if default is None or (isinstance(default, int | float) and math.isfinite(default)):
        return repr(default)
    return None


class Signature:
    def __init__(self, parameters: tuple[Parameter, ...], num_outputs: int) -> None:
        self.parameters = parameters
        self.num_outputs = num_outputs
        self.names = tuple(parameter.name for parameter in parameters)
        self.tensors = [i for i, parameter in enumerate(parameters) if parameter.kind == "tensor"]
        self._defaults = tuple(parameter.default for parameter in parameters)
        self.num_required = max(
            (i + 1 for i, parameter in enumerate(parameters) if _spell(parameter.default) is None),
            default=0,
        )
        self._specialised = [
            i for i, p in enumerate(parameters) if p.kind not in ("scalar", "index")
        ]

    def variant(self, arguments: Sequence[Any]) -> list[Any]:
        """What decides the trace of a call: the dtypes of its tensors, and its constants."""
        return [getattr(arguments[i], "dtype", arguments[i]) for i in self._specialised]

    def complete(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Adds the last arguments, which the dispatcher drops if they equal their defaults."""
        return arguments + self._defaults[len(arguments) :]

    def backward(self, *, takes_absent: bool) -> "Signature":
        gradients = []
        for output in range(self.num_outputs):
            name = "grad" if self.num_outputs == 1 else f"grad{output}"
            while name in self.names:
                name += "_"
            gradients.append(Parameter(name, "tensor", is_optional=takes_absent))
        return Signature((*gradients, *self.parameters), len(self.tensors))

    def with_tensor_scalars(self) -> "Signature":
        changed = [
            Parameter(p.name, "tensor") if p.kind == "scalar" else p for p in self.parameters
        ]
        return Signature(tuple(changed), self.num_outputs)

    def schema(self, *, in_place: bool = False, last: str = "") -> str:
        """`last` declares one more argument, after which none has a default."""
        declarations = [last] if last else []
        takes_defaults = not last
        for position, parameter in reversed([*enumerate(self.parameters)]):
            declaration = _SCHEMA_TYPES[parameter.kind]
            declaration += "(a!)" if in_place and position == 0 else ""
            declaration += "?" if parameter.default is None or parameter.is_optional else ""
            default = _spell(parameter.default)
            takes_defaults = takes_defaults and default is not None
            declarations.append(f"{declaration} {parameter.name}" + f"={default}" * takes_defaults)
        outputs = "" if in_place else ", ".join(["Tensor"] * self.num_outputs)
        return f"({', '.join(reversed(declarations))}) -> ({outputs})"

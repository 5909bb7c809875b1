"""Writes the type stubs of the modules that are filled from the C++ registry. The build runs it."""

from collections.abc import Iterator
from pathlib import Path

from kiln._catalogue import LIBRARY, REQUIRED, Operator
from kiln._epilogues import PRODUCTS
from kiln._lists import options_of
from kiln._roles import prelude

_IMPORTS = "from collections.abc import Callable, Sequence\n"
_IMPORTS += "from typing import Any, Literal, Protocol, TypeVar, overload\n"
_ARRAY = """class _SpeaksDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...
_Array = TypeVar("_Array", bound=_SpeaksDLPack)"""


_BY_ROLE = {
    "seed": "Any",
    "trailing_shape": "int | Sequence[int]",
    "optional": "float",
    "dimensions": "int | Sequence[int] | None",
}


def _declare(operator: Operator, types: dict[str, str]) -> str:
    types = {"index": "int", "integer": "int", "boolean": "bool", **types}
    declarations = []
    for name, kind, choices, default, _ in prelude(operator, lambda first, seed: seed).parameters:
        annotation = f"Literal{[name for _, name in choices]}" if kind == "choice" else types[kind]
        annotation = _BY_ROLE.get(operator.roles.get(name, ""), annotation)
        if default is None:
            annotation += " | None"
        value = "" if default is REQUIRED else " = ..." if kind == "dtype" else f" = {default!r}"
        declarations.append(f"{name}: {annotation}{value}")
    return ", ".join(declarations)


def _result(operator: Operator, tensor: str) -> str:
    count = operator.num_outputs
    return tensor if count == 1 else f"tuple[{', '.join([tensor] * count)}]"


def _formula(operator: Operator, types: dict[str, str], flag: str) -> Iterator[str]:
    """It has an overload for single tensors, and one for lists and numbers."""
    for_lists = _declare(
        operator, {**types, "tensor": f"Sequence[Any] | {types['tensor']} | float"}
    )
    forms = (_declare(operator, types), _result(operator, types["tensor"])), (for_lists, "Any")
    options = "".join(f", {name}: Any = None" for name in options_of(operator))
    last = flag * operator.has_in_place + ", *" * bool(options) + options
    for suffix, further in [("", last), ("_", "")][: 1 + operator.has_in_place]:
        for parameters, result in forms:
            yield f"@overload\ndef {operator.name}{suffix}({parameters}{further}) -> {result}: ..."


def _functions(types: dict[str, str], flag: str) -> Iterator[str]:
    listed = f"tensors: Sequence[{types['tensor']}]"
    yield f"def global_norm({listed}) -> {types['tensor']}: ..."
    yield f"def clip_by_global_norm_({listed}, max_norm: float) -> {types['tensor']}: ..."
    for operator in LIBRARY:
        if operator.is_formula:
            yield from _formula(operator, types, flag)
            continue
        parameters = _declare(operator, types)
        result = _result(operator, types["tensor"])
        if operator.has_in_place:
            yield f"def {operator.name}_({parameters}) -> {result}: ..."
            parameters += flag
        if operator.name in PRODUCTS:
            operands = f"a: {result}, b: {result}, epilogue: Callable[..., Any], /"
            further = "*further: Any, **named: Any"
            yield f"@overload\ndef {operator.name}({operands}, {further}) -> Any: ..."
            yield "@overload"
        yield f"def {operator.name}({parameters}) -> {result}: ..."


def _layers() -> Iterator[str]:
    for operator in LIBRARY:
        yield f"class {operator.layer_name}(torch.nn.Module):"
        yield "    def __init__(self, *arguments: Any, **named: Any) -> None: ..."
        result = _result(operator, "torch.Tensor")
        yield f"    def forward(self, *tensors: torch.Tensor) -> {result}: ..."


def main() -> None:
    on_arrays = {"tensor": "_Array", "scalar": "float", "dtype": "Any"}
    on_tensors = {
        "tensor": "torch.Tensor",
        "scalar": "float | torch.Tensor",
        "dtype": "torch.dtype",
    }
    stubs = {
        "ops.pyi": [_ARRAY, *_functions(on_arrays, "")],
        "torch/_library.pyi": ["import torch", *_functions(on_tensors, ", inplace: bool = False")],
        "torch/nn.pyi": ["import torch", *_layers()],
    }
    for name, lines in stubs.items():
        (Path(__file__).parent / name).write_text("\n".join([_IMPORTS, *lines, ""]))


if __name__ == "__main__":
    main()

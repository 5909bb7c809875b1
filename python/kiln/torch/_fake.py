"""The outputs of a call on fake or meta tensors, whose sizes may be symbolic.

The C++ operator itself is run, on Kiln's meta device and on an example of each size. That gives its
errors, and each output's dtype and order in memory. Its subscripts then give the symbolic sizes.
"""

from collections.abc import Sequence
from typing import Any

import torch

from kiln import _arguments
from kiln._catalogue import ALL_OUTPUTS
from kiln._framework import Entry, Sizes
from kiln.torch import _subscripts
from kiln.torch._form import Form
from kiln.torch._framework import DTYPES

# Stands for a size that depends on data. It is neither 0 nor 1, and can be halved.
_UNKNOWN_SIZE = 64


def _example(value: Any) -> Any:
    """Returns a value that a symbolic integer may have, without adding a guard."""
    if not isinstance(value, torch.SymInt):
        return value
    node = value.node
    if node.hint is not None:
        return int(node.hint)
    examples = {}
    for symbol in node.expr.free_symbols:
        known = node.shape_env.create_symintnode(symbol, hint=None).node.hint
        examples[symbol] = _UNKNOWN_SIZE if known is None else known
    return int(node.expr.subs(examples))


def layout_of(shape: Sequence[Any], strides: Sequence[Any], dtype: torch.dtype) -> Any:
    return tuple(map(_example, shape)), tuple(map(_example, strides)), dtype


def plan(op: Form, given: Sequence[Any], wanted: int) -> tuple[_subscripts.Subscripts, Any]:
    """Takes the call's arguments with `layout_of` each tensor."""
    text, results, *_ = op.native(Entry.LAYOUTS, wanted)(*map(_example, given))
    declared = op.operator.parameters
    passed = op.signature.parameters[-len(declared) :]
    kinds = [
        parameter.kind
        for parameter, given in zip(declared, passed, strict=True)
        if given.kind == "tensor"
    ]
    return _subscripts.read(text, kinds, op.order), results


def structure(op: Form, arguments: Sequence[Any]) -> tuple[int, tuple[tuple[int, int], ...]]:
    """Returns `Operator::reached` and `Operator::copies` of <kiln/operator.h> for a backward."""
    _, _, reached, copies, _ = op.native(Entry.LAYOUTS, 0)(*map(_example, layouts(arguments)))
    return reached, copies


def reads(op: Form, arguments: Sequence[Any], wanted: int) -> int:
    """Returns `Operator::reads` of this forward's backward, for the wanted gradients."""
    given = *layouts_of_outputs(op, arguments), *layouts(arguments)
    bits: int = op.backward().native(Entry.LAYOUTS, wanted)(*map(_example, given))[-1]
    return bits


def is_surely(shape: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether two shapes are equal. It adds no guard."""
    if all(isinstance(size, int) for size in (*shape, *other)):
        return shape == other
    from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

    return len(shape) == len(other) and statically_known_true(sym_eq(tuple(shape), tuple(other)))


def layouts_of_outputs(op: Form, arguments: Sequence[Any]) -> list[Any]:
    """Returns the layout of each output, in the form that `layout_of` gives."""
    _, results = plan(op, layouts(arguments), ALL_OUTPUTS)
    return [(shape, strides, DTYPES[dtype]) for shape, strides, dtype in results]


def layouts(arguments: Sequence[Any]) -> list[Any]:
    """Returns the arguments with each tensor replaced by its layout."""
    return [
        layout_of(a.shape, a.stride(), a.dtype) if isinstance(a, torch.Tensor) else a
        for a in arguments
    ]


def _check_devices(op: Form, arguments: tuple[Any, ...]) -> Any:
    named = zip(op.signature.names, arguments, strict=True)
    (first_name, first), *rest = [pair for pair in named if isinstance(pair[1], torch.Tensor)]
    for name, tensor in rest:
        if tensor.device != first.device:
            problem = f"is on {tensor.device}, but '{first_name}' is on {first.device}"
            raise _arguments.refusal(op.operator.name, name, problem)
    return first


def _strides_in_order(shape: Sequence[Any], example: Sizes) -> list[Any]:
    strides: list[Any] = [1] * len(shape)
    step = 1
    for dim in sorted(range(len(shape)), key=lambda dim: (example[dim], -dim)):
        strides[dim] = step
        step = step * torch.sym_max(shape[dim], 1)
    return strides


def outputs(op: Form, arguments: tuple[Any, ...], wanted: int) -> list[torch.Tensor]:
    like = _check_devices(op, arguments)
    subscripts, results = plan(op, layouts(arguments), wanted)

    sizes: dict[str, Any] = {}
    for position, dimensions in zip(op.signature.tensors, subscripts.inputs, strict=True):
        shape = () if arguments[position] is None else arguments[position].shape
        for size, (letter, multiple) in zip(shape, dimensions, strict=False):
            if letter != ".":
                torch._check(size == sizes.setdefault(letter, size // multiple) * multiple)

    made = []
    chosen = [dims for output, dims in enumerate(subscripts.outputs) if wanted >> output & 1]
    for dimensions, (_, strides, dtype) in zip(chosen, results, strict=True):
        shape = [sizes.get(letter, 1) * multiple for letter, multiple in dimensions]
        if not all(isinstance(size, int) for size in shape):
            strides = _strides_in_order(shape, strides)
        made.append(like.new_empty_strided(shape, strides, dtype=DTYPES[dtype]))
    return made

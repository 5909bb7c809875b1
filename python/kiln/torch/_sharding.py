"""DTensor's rules for an operator, from its subscripts."""

import functools
import sys
from typing import Any

from kiln.torch import _fake
from kiln.torch._form import Form

_registered: set[Form] = set()


def register(op: Form) -> None:
    """Does nothing until the program has imported DTensor."""
    if op in _registered or not hasattr(sys.modules.get("torch.distributed.tensor"), "DTensor"):
        return
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor.experimental import register_sharding

    register_sharding(op.overload)(functools.partial(_placements, op))
    # DTensor's cache of decisions would leave out each argument before the first integer. Only the
    # scalars of a formula are sure not to matter.
    ignored = ("tensor", "scalar") if op.operator.has_tensor_scalars else ("tensor",)
    kinds = [parameter.kind for parameter in op.signature.parameters]
    keyed = DTensor._op_dispatcher.sharding_propagator.op_to_schema_info[op.overload]
    keyed.static_argnum = next(
        (i for i, kind in enumerate(kinds) if kind not in ignored), len(kinds)
    )
    _registered.add(op)


def _placements(op: Form, *given: Any) -> list[tuple[list[Any], list[Any]]]:
    """Lists the strategies for one mesh dimension: replicated, or sharded along one subscript."""
    from torch.distributed.tensor import Partial, Replicate, Shard

    arguments, wanted = op.split(given)
    layouts = [
        _fake.layout_of(a.shape, a.stride, a.tensor_meta.dtype) if hasattr(a, "tensor_meta") else a
        for a in arguments
    ]
    (inputs, outputs), _ = _fake.plan(op, layouts, wanted)
    present = [
        dimensions
        for position, dimensions in zip(op.signature.tensors, inputs, strict=True)
        if hasattr(arguments[position], "tensor_meta")
    ]

    def place(letter: str, dimensions: list[Any], otherwise: Any) -> Any:
        letters = [dimension.letter for dimension in dimensions]
        return Shard(letters.index(letter)) if letter in letters else otherwise

    outputs = [] if op.in_place else outputs
    ways: list[tuple[list[Any], list[Any]]] = [
        ([Replicate()] * len(outputs), [Replicate()] * len(present))
    ]
    for letter in sorted(
        {d.letter for dimensions in present for d in dimensions if d.letter.islower()}
    ):
        placed = [
            place(letter, dimensions, Partial()) if wanted >> output & 1 else Replicate()
            for output, dimensions in enumerate(outputs)
        ]
        ways.append((placed, [place(letter, dimensions, Replicate()) for dimensions in present]))
    return ways

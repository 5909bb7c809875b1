"""The gradients that a backward need not compute: those that are absent, and mere copies."""

from collections.abc import Sequence
from typing import Any

import torch

from kiln.torch import _fake
from kiln.torch._form import Form

_known: dict[tuple[Any, ...], tuple[int, tuple[tuple[int, int], ...]]] = {}


def _work_out(
    op: Form, arriving: Sequence[Any], arguments: Sequence[Any]
) -> tuple[int, tuple[tuple[int, int], ...]]:
    """A bit for each tensor that only the absent gradients would have reached, and the copies.

    One that no gradient ever reaches gets zeros, as `x` does in the backward of PyTorch's `relu`.
    """
    reached, copies = _fake.structure(op.backward(), (*arriving, *arguments))
    if all(gradient is not None for gradient in arriving):
        return 0, copies
    # A backward's outputs are like its last tensors.
    tensors = [arguments[position] for position in op.signature.tensors]
    whole = tensors[-len(arriving) :] if op.order else _fake.layouts_of_outputs(op, arguments)
    return _fake.structure(op.backward(), (*whole, *arguments))[0] & ~reached, copies


def find(
    op: Form, arriving: Sequence[Any], arguments: Sequence[Any], wanted: int
) -> tuple[int, list[tuple[int, int]]]:
    """What is left to compute of `wanted`, and the wanted copies, as in `Operator::copies`."""
    if all(gradient is None for gradient in arriving):
        return 0, []
    if not op.operator.takes_absent_gradients or torch.compiler.is_dynamo_compiling():
        return wanted, []
    key = op, *op.backward().signature.variant((*arriving, *arguments))
    if key not in _known:
        _known[key] = _work_out(op, arriving, arguments)
    unreached, candidates = _known[key]
    wanted &= ~unreached

    like = [*arriving, *(arguments[position] for position in op.signature.tensors)]
    copies = []
    for output, source in candidates:
        tensor, other = like[len(arriving) + output], like[source]
        is_there = source < len(arriving) or wanted >> (source - len(arriving)) & 1
        if (
            wanted >> output & 1
            and is_there
            and (tensor.shape, tensor.dtype) == (other.shape, other.dtype)
        ):
            wanted &= ~(1 << output)
            copies.append((output, source))
    return wanted, copies

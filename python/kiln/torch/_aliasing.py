"""Keeps the memory of a compiled launch as an eager launch would find it.

A compiler keeps the values of tensors. A kernel sees more: which of them share memory, their
strides, and what lies between a view's elements. So while the launch is traced, its tensors are
replaced by *carriers*: one for all views of a tensor, with an offset for each argument. The plan
notes the carriers' strides and where they come from. When the launch runs, what the compiler has
changed is put back, or else the launch is refused.
"""

import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._C._dynamo.guards import compute_overlapping_tensors
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch._subclasses.functional_tensor import FunctionalTensor

from kiln.torch import _provenance

_Tensors = list[torch.Tensor]
_share_storage = torch._C._is_alias_of  # type: ignore[attr-defined]


class Unfaithful(Exception):
    """The compiler has given the carriers in a way that cannot be put back."""


class Carrier(NamedTuple):
    origin: str
    # Carriers of one group overlap, and start so many bytes into their storage.
    group: int
    start: Any
    strides: Sequence[Any]


class Plan(NamedTuple):
    # For each tensor argument, the index of its carrier and how many elements into that it starts.
    indices: list[int]
    offsets: list[Any]
    # Those that are only read come first.
    carriers: list[Carrier]
    needs_copies: bool = False

    def pack(self) -> tuple[str, list[Any]]:
        """Serialises the plan as a string and a list of the numbers that may be symbolic."""
        text = json.dumps([self.indices, [(c.origin, c.group) for c in self.carriers]])
        return text, [*self.offsets, *[n for c in self.carriers for n in (c.start, *c.strides)]]

    @staticmethod
    def unpack(text: str, sizes: list[int], tensors: _Tensors) -> "Plan":
        indices, described = json.loads(text)
        rest = iter(sizes[len(indices) :])
        carriers = [
            Carrier(origin, group, next(rest), tuple(itertools.islice(rest, tensor.dim())))
            for (origin, group), tensor in zip(described, tensors, strict=True)
        ]
        return Plan(indices, sizes[: len(indices)], carriers)

    def arguments(self, carriers: _Tensors) -> _Tensors:
        """A kernel takes only an address, so each argument is all of its carrier from there on."""
        pairs = zip([carriers[index] for index in self.indices], self.offsets, strict=True)
        return [_flat(carrier)[offset:] if offset else carrier for carrier, offset in pairs]


def _span(shape: Sequence[int], strides: Sequence[int]) -> int:
    steps = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return 0 if 0 in shape else steps + 1


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.as_strided((_span(tensor.shape, tensor.stride()),), (1,))


def _overlap(a: torch.Tensor, b: torch.Tensor, *, symbolic: bool) -> bool:
    if not _share_storage(a, b):
        return False
    return a.itemsize != b.itemsize or bool(compute_overlapping_tensors([a, b], symbolic=symbolic))


def is_being_functionalised(tensors: _Tensors) -> bool:
    return any(isinstance(tensor, FunctionalTensor) for tensor in tensors)


def _carrier_of(tensor: torch.Tensor, read: _Tensors, written: _Tensors) -> torch.Tensor:
    """A dense view carries itself, unless it shares memory with another written argument."""
    base = (
        getattr(tensor, "_inference_mode_base", None)
        if torch.is_inference_mode_enabled()
        else tensor._base
    )
    if base is None or base.dtype != tensor.dtype:
        return tensor
    others = [*read, *written] if any(tensor is output for output in written) else written
    is_shared = any(other is not tensor and _share_storage(other, tensor) for other in others)
    return base if is_shared or not is_non_overlapping_and_dense_or_false(tensor) else tensor


def make_plan(read: _Tensors, written: _Tensors) -> tuple[Plan, _Tensors, _Tensors]:
    """Returns the plan, the carriers that are only read, and the carriers that are written."""
    given = [*read, *written]
    chosen = [_carrier_of(tensor, read, written) for tensor in given]
    outputs = {id(tensor): tensor for tensor in chosen[len(read) :]}
    inputs = {id(tensor): tensor for tensor in chosen if id(tensor) not in outputs}
    tensors = [*inputs.values(), *outputs.values()]

    groups = list(range(len(tensors)))
    for later in range(len(inputs), len(tensors)):
        for earlier in range(later):
            if _overlap(tensors[earlier], tensors[later], symbolic=True):
                groups = [groups[earlier] if group == groups[later] else group for group in groups]
    plan = Plan(
        [[*inputs, *outputs].index(id(carrier)) for carrier in chosen],
        [view.storage_offset() - c.storage_offset() for view, c in zip(given, chosen, strict=True)],
        [
            Carrier(_provenance.origin(t), group, t.storage_offset() * t.itemsize, t.stride())
            for t, group in zip(tensors, groups, strict=True)
        ],
        len(set(groups)) < len(groups)
        or any(map(_provenance.is_unsafe_to_write, outputs.values())),
    )
    return plan, [*inputs.values()], [*outputs.values()]


def _has_strides(tensor: torch.Tensor, strides: Sequence[int]) -> bool:
    actual = tensor.stride()
    return actual == strides or all(
        size < 2 or a == b for size, a, b in zip(tensor.shape, actual, strides, strict=True)
    )


def _copy_into(
    memory: torch.Tensor, tensor: torch.Tensor, strides: Sequence[int], *, with_gaps: bool
) -> torch.Tensor:
    """Gives the tensor's values those strides in flat memory."""
    copy = memory.as_strided(tensor.shape, strides)
    if with_gaps and _has_strides(tensor, strides):
        _flat(copy).copy_(_flat(tensor))
    else:
        repeated = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)
        copy[repeated].copy_(tensor[repeated])
    return copy


def _copy(tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    return _copy_into(
        tensor.new_empty(_span(tensor.shape, strides)), tensor, strides, with_gaps=True
    )


def restore(plan: Plan, read: _Tensors, written: _Tensors) -> _Tensors:
    """Returns the carriers, copying each read-only one that has new strides or a new alias."""
    tensors = [*read, *written]
    for index, (tensor, carrier) in enumerate(zip(tensors, plan.carriers, strict=True)):
        needs_copy = not _has_strides(tensor, carrier.strides)
        if needs_copy and index >= len(read):
            raise Unfaithful("the compiler has changed the strides of a tensor that is written")
        for other in range(max(index + 1, len(read)), len(tensors)):
            if not _overlap(tensor, tensors[other], symbolic=False):
                continue
            origins = {carrier.origin, plan.carriers[other].origin}
            if index < len(read) and "made" in origins:
                needs_copy = True  # One of them was a copy, which the compiler has dropped.
            elif origins != {"input"}:
                raise Unfaithful("two of its tensors share memory, but did not at compile time")
        if needs_copy:
            tensors[index] = _copy(tensor, carrier.strides)
    return tensors


def lay_out(plan: Plan, read: _Tensors, written: _Tensors) -> _Tensors:
    """Copies the carriers to new memory in which they overlap as they did during tracing."""
    tensors = [*read, *written]
    for group in {carrier.group for carrier in plan.carriers}:
        members = [(i, tensors[i], c) for i, c in enumerate(plan.carriers) if c.group == group]
        if all(i < len(read) and _has_strides(t, c.strides) for i, t, c in members):
            continue
        # Each keeps its alignment, which decides the kernel's variant.
        first = min(c.start for _, _, c in members) // 16 * 16
        end = max(c.start + _span(t.shape, c.strides) * t.itemsize for _, t, c in members)
        memory = members[0][1].new_empty((end - first) // 16 * 16 + 16, dtype=torch.uint8)
        for index, tensor, carrier in members:
            region = memory.view(tensor.dtype)[(carrier.start - first) // tensor.itemsize :]
            # One member's gaps may be another's elements.
            tensors[index] = _copy_into(
                region, tensor, carrier.strides, with_gaps=len(members) == 1
            )
    return tensors

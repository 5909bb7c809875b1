"""The operator `kiln::launch`, which all block-style kernels share.

It decomposes into one of two others. `launch_in_place` is the default. `launch_on_copies` writes
nothing, and serves what Inductor gets wrong in an operator that writes. Both are given carriers in
place of the kernel's tensors; `_aliasing` explains those.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kiln import _native
from kiln.torch import _aliasing
from kiln.torch._aliasing import Plan
from kiln.torch._framework import REGISTRY

# Each kernel's native launch, by the key in a variant's text.
RUN: dict[str, Callable[..., None]] = {}

_Tensors = list[torch.Tensor]


def _decompose(
    variant: str, grid: list[int], read: _Tensors, written: _Tensors, *numbers: Any
) -> None:
    if not _aliasing.is_being_functionalised([*read, *written]):
        torch.ops.kiln.launch_in_place.default(variant, grid, read, written, *numbers, "", [])
        return
    plan, read, written = _aliasing.make_plan(read, written)
    if not plan.needs_copies:
        torch.ops.kiln.launch_in_place.default(variant, grid, read, written, *numbers, *plan.pack())
        return
    with torch.no_grad():
        results = torch.ops.kiln.launch_on_copies.default(
            variant, grid, read, written, *numbers, *plan.pack()
        )
        for tensor, result in zip(written, results, strict=True):
            tensor.copy_(result)


def _run(variant: str, grid: list[int], tensors: Sequence[torch.Tensor], *numbers: Any) -> None:
    """`tensors` are those that the kernel reads, and then those that it writes."""
    key, places, constants = json.loads(variant)
    integers, floats, num_warps = numbers
    count = places.count("r")
    lists: list[Sequence[Any]] = [tensors[:count], tensors[count:], integers, floats, constants]
    sources = dict(zip("rwifc", map(iter, lists), strict=True))
    RUN[key](tuple(grid), *[next(sources[place]) for place in places], num_warps=num_warps)


def _in_place(variant: str, grid: list[int], read: _Tensors, written: _Tensors, *rest: Any) -> None:
    *numbers, text, sizes = rest
    tensors = [*read, *written]
    if text:
        plan = Plan.unpack(text, sizes, tensors)
        try:
            tensors = plan.arguments(_aliasing.restore(plan, read, written))
        except _aliasing.Unfaithful as problem:
            name = json.loads(variant)[0].rpartition("_")[0]
            raise _native.ArgumentError(
                f"{name}: {problem}, so the launch could differ from an eager one; pass separate "
                "contiguous tensors, or launch under torch.compiler.disable"
            ) from None
    _run(variant, grid, tensors, *numbers)


def _on_copies(
    variant: str, grid: list[int], read: _Tensors, written: _Tensors, *rest: Any
) -> _Tensors:
    *numbers, text, sizes = rest
    plan = Plan.unpack(text, sizes, [*read, *written])
    copies = _aliasing.lay_out(plan, read, written)
    _run(variant, grid, plan.arguments(copies), *numbers)
    return [copy.clone(memory_format=torch.contiguous_format) for copy in copies[len(read) :]]


def _fake_copies(
    variant: str, grid: list[int], read: _Tensors, written: _Tensors, *rest: Any
) -> _Tensors:
    return [tensor.new_empty(tensor.shape) for tensor in written]


def _count_versions(keys: Any, *given: Any) -> None:
    _variant, _grid, _read, written, *_numbers = given
    torch._C._increment_version(written)
    with torch._C._AutoDispatchBelowADInplaceOrView():
        torch.ops.kiln.launch_in_place.default.redispatch(
            keys & torch._C._after_ADInplaceOrView_keyset, *given
        )


def _define(name: str, mark: str, more: str, result: str) -> None:
    REGISTRY.define(
        f"{name}(str variant, SymInt[] grid, Tensor[] read, Tensor{mark}[] written,"
        f" SymInt[] integers, float[] floats, int? num_warps{more}) -> {result}",
        tags=[torch.Tag.pt2_compliant_tag],
    )


_PLAN = ", str plan, SymInt[] sizes"
_define("launch", "(a!)", "", "()")
_define("launch_in_place", "(a!)", _PLAN, "()")
_define("launch_on_copies", "", _PLAN, "Tensor[]")
REGISTRY.impl("launch", _decompose, "CompositeImplicitAutograd")
REGISTRY.impl("launch_in_place", _in_place, "CompositeExplicitAutograd")
REGISTRY.impl("launch_in_place", torch.library.fallthrough_kernel, "Autograd")
REGISTRY.impl("launch_in_place", _count_versions, "ADInplaceOrView", with_keyset=True)
REGISTRY.impl("launch_on_copies", _on_copies, "CompositeExplicitAutograd")
REGISTRY.impl("launch_on_copies", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("kiln::launch_in_place", lambda *arguments: None, lib=REGISTRY)
torch.library.register_fake("kiln::launch_on_copies", _fake_copies, lib=REGISTRY)

"""Block-style kernels on tensors. All share the operator `kiln::launch`."""

import json
import operator
from typing import Any

import torch

from kiln import _kernel, _native
from kiln._catalogue import KernelDefinition
from kiln._framework import Entry
from kiln.torch._framework import (
    BELOW_DISPATCHER,
    DTYPES,
    PAST_DISPATCHER,
    REGISTRY,
    mark_written,
)

_kernels: dict[str, "Kernel"] = {}


class Kernel(_kernel.Kernel):
    def __init__(self, definition: KernelDefinition, build: str) -> None:
        super().__init__(definition, BELOW_DISPATCHER)
        self._key = f"{definition.name}_{build}"
        self._kinds = tuple(parameter.kind for parameter in definition.parameters)
        self._shortcut = _native.bind_kernel(definition.handle, PAST_DISPATCHER, Entry.SHORTCUT)
        self._plan = _native.bind_kernel(definition.handle, BELOW_DISPATCHER, Entry.LAYOUTS)
        _kernels[self._key] = self

    def _launch(
        self, grid: _kernel.Grid, /, *arguments: Any, num_warps: int | None = None, **named: Any
    ) -> None:
        if named or len(arguments) != len(self.parameters):
            arguments = self._in_order(arguments, named)
        if torch.compiler.is_dynamo_compiling():
            self._dispatch(self._sizes(grid, arguments), num_warps, arguments)
        elif self._shortcut(grid, num_warps, *arguments) is NotImplemented:
            sizes = tuple(self._sizes(grid, arguments))
            if self._shortcut(sizes, num_warps, *arguments) is NotImplemented:
                self._dispatch(list(sizes), num_warps, arguments)

    def _dispatch(self, grid: list[int], num_warps: int | None, arguments: tuple[Any, ...]) -> None:
        variant = tuple(
            [self._binding(position, given) for position, given in enumerate(arguments)]
        )
        places, text = _describe(self._key, variant)
        lists: dict[str, list[Any]] = {place: [] for place in "rwifc"}
        for name, place, argument in zip(self.parameters, places, arguments, strict=True):
            if place == "w" and argument.requires_grad and torch.is_grad_enabled():
                raise _native.Error(
                    f"{self.name}: '{name}' is written, but requires a gradient; "
                    "launch inside a torch.autograd.Function, or under torch.no_grad()"
                )
            lists[place].append(argument)
        torch.ops.kiln.launch.default(text, grid, *[lists[place] for place in "rwif"], num_warps)

    def _binding(self, position: int, argument: Any) -> Any:
        """What decides the trace, in the form that `Entry.LAYOUTS` takes."""
        kind = self._kinds[position]
        is_tensor = isinstance(argument, torch.Tensor)
        if argument is not None and is_tensor != (kind == "tensor"):
            wanted = "no tensor" if is_tensor else f"a tensor, not {type(argument).__name__}"
            raise TypeError(f"{self.name}: '{self.parameters[position]}' takes {wanted}")
        if is_tensor:
            return (), (), argument.dtype
        if not torch.compiler.is_dynamo_compiling() and isinstance(argument, (int, float)):
            return argument
        # A number may be symbolic. A constant's value is fixed here, and the others' are not.
        if kind == "scalar" and isinstance(argument, (float, torch.SymFloat)):
            return 0
        if isinstance(argument, (int, torch.SymInt)):
            return 0 if kind in ("index", "scalar") else operator.index(argument)
        return argument


def _describe(key: str, variant: tuple[Any, ...]) -> tuple[str, str]:
    """Where each argument goes, and a text that has the kernel, those places and the constants.

    The places are the operator's lists of tensors that are read and written, of integers and of
    floats, or the text itself: "r", "w", "i", "f" or "c".
    """
    kernel = _kernels[key]
    written = kernel._plan(1, None, *variant)
    places = ""
    constants: list[object] = []
    for position, (kind, binding) in enumerate(zip(kernel._kinds, variant, strict=True)):
        if kind == "tensor" and binding is not None:
            places += "w" if written >> position & 1 else "r"
        elif kind in ("index", "scalar"):
            places += "i" if kind == "index" else "f"
        else:
            places += "c"
            is_number = kind != "dtype" and not isinstance(binding, str | None)
            constants.append(
                int(binding) if is_number else BELOW_DISPATCHER.dtype_name(binding) or binding
            )
    return places, json.dumps([key, places, constants])


# What `torch.compiler.assume_constant_result` does, without importing the compiler.
_describe._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _compute(
    variant: str,
    grid: list[int],
    read: list[torch.Tensor],
    written: list[torch.Tensor],
    integers: list[int],
    floats: list[float],
    num_warps: int | None,
) -> None:
    key, places, constants = json.loads(variant)
    kernel = _kernels[key]
    lists: list[list[Any]] = [read, written, integers, floats, constants]
    sources = dict(zip("rwifc", map(iter, lists), strict=True))
    arguments = [next(sources[place]) for place in places]
    for position, kind in enumerate(kernel._kinds):
        if kind == "dtype":
            arguments[position] = DTYPES[arguments[position]]
    kernel._run(tuple(grid), num_warps, *arguments)


def _count_versions(keys: Any, *given: Any) -> None:
    for tensor in given[3]:
        mark_written(tensor)
    with torch._C._AutoDispatchBelowADInplaceOrView():
        torch.ops.kiln.launch.default.redispatch(
            keys & torch._C._after_ADInplaceOrView_keyset, *given
        )


REGISTRY.define(
    "launch(str variant, SymInt[] grid, Tensor[] read, Tensor(a!)[] written, SymInt[] integers,"
    " float[] floats, int? num_warps) -> ()",
    tags=[torch.Tag.pt2_compliant_tag],
)
REGISTRY.impl("launch", _compute, "CompositeExplicitAutograd")
REGISTRY.impl("launch", torch.library.fallthrough_kernel, "Autograd")
REGISTRY.impl("launch", _count_versions, "ADInplaceOrView", with_keyset=True)
torch.library.register_fake("kiln::launch", lambda *arguments: None, lib=REGISTRY)

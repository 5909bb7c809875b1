"""Block-style kernels on tensors. All share the operator `kiln::launch`.

`kernel[grid](...)` tries the native shortcut. If that is left, `_launch` puts the grid and the
arguments into their plain form and tries once more. What is still left, and all that is compiled,
goes through `_dispatch` to the operator, whose kernel `_compute` launches it.
"""

import functools
import json
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from kiln import _kernel, _native
from kiln._catalogue import KernelDefinition
from kiln._framework import Entry
from kiln.torch._framework import (
    BELOW_DISPATCHER,
    DTYPES,
    FOR_LAUNCHES,
    REGISTRY,
)

_kernels: dict[str, "Kernel"] = {}


class Kernel(_kernel.Kernel):
    def __init__(self, definition: KernelDefinition, build: str) -> None:
        super().__init__(definition, BELOW_DISPATCHER)
        self._key = f"{definition.name}_{build}"
        self._kinds = tuple(parameter.kind for parameter in definition.parameters)
        bind = functools.partial(_native.bind_kernel, definition.handle)
        self._shortcut = bind(FOR_LAUNCHES, Entry.SHORTCUT, self._launch)
        self._last_shortcut = bind(FOR_LAUNCHES, Entry.SHORTCUT, self._dispatch)
        self._plan = bind(BELOW_DISPATCHER, Entry.LAYOUTS, None)
        _kernels[self._key] = self

    def __getitem__(self, grid: _kernel.Grid) -> Callable[..., None]:
        if is_dynamo_compiling():
            return functools.partial(self._launch, grid)
        return MethodType(self._shortcut, grid)

    def _launch(
        self, grid: _kernel.Grid, /, *arguments: Any, num_warps: int | None = None, **named: Any
    ) -> None:
        arguments = self._in_order(arguments, named)
        launch = self._dispatch if is_dynamo_compiling() else self._last_shortcut
        launch(tuple(self._sizes(grid, arguments)), *arguments, num_warps=num_warps)

    def _dispatch(self, grid: tuple[int, ...], /, *arguments: Any, num_warps: int | None) -> None:
        if "list" in self._kinds:
            raise _native.Error(
                f"{self.name} has a PtrList, so it takes plain tensors, under no mode or "
                "compiler, and writes none that needs a gradient"
            )
        if any(isinstance(size, float) for size in grid):
            raise TypeError(f"{self.name}: a grid's sizes are integers")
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
        if not is_dynamo_compiling() and isinstance(argument, (int, float)):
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
    written = kernel._plan(1, *variant)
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
    kernel._run(tuple(grid), *arguments, num_warps=num_warps)


def _count_versions(keys: Any, *given: Any) -> None:
    _variant, _grid, _read, written, *_numbers = given
    torch._C._increment_version(written)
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

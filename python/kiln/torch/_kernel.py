"""Launches block-style kernels on PyTorch tensors.

`kernel[grid](...)` first tries the native shortcut. If that declines the call, `_launch` normalises
the grid and the arguments and tries again. A call that is declined again, or is being compiled,
goes through `_dispatch` to the operator `kiln::launch`.
"""

import functools
import json
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from kiln import _arguments, _kernel, _native
from kiln._catalogue import KernelDefinition
from kiln._framework import Entry
from kiln.torch import _launch, _values
from kiln.torch._framework import BELOW_DISPATCHER, FOR_LAUNCHES

_kernels: dict[str, "Kernel"] = {}


class Kernel(_kernel.Kernel):
    """This `kiln.Kernel` takes PyTorch tensors, and also works under `torch.compile`."""

    def __init__(self, definition: KernelDefinition, build: str) -> None:
        super().__init__(definition, BELOW_DISPATCHER)
        self._key = f"{definition.name}_{build}"
        self._declared = definition.parameters
        self._kinds = tuple(parameter.kind for parameter in definition.parameters)
        bind = functools.partial(_native.bind_kernel, definition.handle)
        self._shortcut = bind(FOR_LAUNCHES, Entry.SHORTCUT, self._launch)
        self._last_shortcut = bind(FOR_LAUNCHES, Entry.SHORTCUT, self._dispatch)
        self._plan = bind(BELOW_DISPATCHER, Entry.LAYOUTS, None)
        _kernels[self._key] = self
        _launch.RUN[self._key] = self._run

    def __getitem__(self, grid: _kernel.Grid) -> Callable[..., None]:
        """Returns a function that launches the kernel on `grid`."""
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
                f"{self.name} has a PtrList, so it cannot run under torch.compile or a dispatch "
                "mode; it takes only plain tensors, and writes none that needs a gradient"
            )
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            raise _native.Error(
                f"{self.name}: torch.jit.trace would drop the launch; use torch.export"
            )
        if any(map(_is_no_integer, grid)):
            raise TypeError(f"{self.name}: the sizes of a grid must be integers")
        arguments = tuple(
            [self._plain(position, given) for position, given in enumerate(arguments)]
        )
        variant = tuple(
            [self._binding(kind, given) for kind, given in zip(self._kinds, arguments, strict=True)]
        )
        places, text = _describe(self._key, variant)
        lists: dict[str, list[Any]] = {place: [] for place in "rwifc"}
        for name, place, argument in zip(self.parameters, places, arguments, strict=True):
            if place == "w" and argument.requires_grad and torch.is_grad_enabled():
                raise _arguments.refusal(
                    self.name,
                    name,
                    "is written, but requires a gradient; "
                    "launch inside a torch.autograd.Function, or under torch.no_grad()",
                )
            lists[place].append(argument)
        torch.ops.kiln.launch.default(text, grid, *[lists[place] for place in "rwif"], num_warps)

    def _plain(self, position: int, argument: Any) -> Any:
        parameter = self._declared[position]
        if parameter.kind != "tensor":
            return _values.plain(self.name, parameter, argument)
        _values.check_tensor(self.name, parameter.name, argument)
        return argument

    @staticmethod
    def _binding(kind: str, argument: Any) -> Any:
        """What decides the trace, in the form that `Entry.LAYOUTS` takes."""
        if isinstance(argument, torch.Tensor):
            return (), (), argument.dtype
        # A number may be symbolic. A constant's value is fixed here, and the others' are not.
        if kind in ("index", "scalar"):
            return 0
        return operator.index(argument) if isinstance(argument, (int, torch.SymInt)) else argument


def _is_no_integer(size: Any) -> bool:
    if is_dynamo_compiling():
        return isinstance(size, float)
    return not (hasattr(size, "__index__") or isinstance(size, torch.fx.Proxy))


@_values.run_while_tracing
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
            constants.append(str(binding) if kind == "dtype" else binding)
    return places, json.dumps([key, places, constants])

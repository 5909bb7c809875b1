"""Block-style kernels: `kernel[grid](...)`."""

import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from kiln import _arguments, _native
from kiln._catalogue import KernelDefinition
from kiln._framework import Entry, Framework

Grid: TypeAlias = int | Sequence[int] | Callable[[dict[str, Any]], int | Sequence[int]]


class Kernel:
    """A `Kernel` launches a `KILN_KERNEL` from a file that `kiln.load` or `kiln.torch.load` loaded.

    Index it with a grid, and call the result with the kernel's arguments, by position or by name.
    Pass None for an absent `Ptr`. The option `num_warps=` sets the number of warps per program.

    >>> mine = kiln.load("mine.cpp")
    >>> mine.scale[kiln.cdiv(n, 1024)](x, y, n, BLOCK_SIZE=1024)

    The attribute `name` holds the kernel's name, and `parameters` the names of its parameters.
    """

    def __init__(self, definition: KernelDefinition, framework: Framework) -> None:
        self.name = definition.name
        self.parameters = tuple(parameter.name for parameter in definition.parameters)
        self._run = _native.bind_kernel(definition.handle, framework, Entry.ARRAYS, self._launch)

    def __repr__(self) -> str:
        return f"<kiln kernel {self.name}({', '.join(self.parameters)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (sys.modules[self.__module__], self.name)

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        """Returns a function that launches the kernel on `grid`.

        The grid is one to three sizes, or a function that computes them from a dict of the
        arguments.

        >>> grid = lambda arguments: kiln.cdiv(arguments["n"], arguments["BLOCK_SIZE"])
        >>> mine.scale[grid](x, y, n, BLOCK_SIZE=1024)
        """
        return types.MethodType(self._run, grid)

    def __call__(self, *arguments: object, **named: object) -> None:
        """Raises `TypeError`, because a launch needs a grid: write `kernel[grid](...)`."""
        raise TypeError(f"a kernel needs a grid: {self.name}[grid](...)")

    def _launch(
        self, grid: Grid, /, *arguments: Any, num_warps: int | None = None, **named: Any
    ) -> None:
        """Normalises the grid and the arguments for the native launch, or raises an error."""
        arguments = self._in_order(arguments, named)
        sizes = tuple(map(operator.index, self._sizes(grid, arguments)))
        self._run(sizes, *arguments, num_warps=num_warps)

    def _in_order(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        rest = self.parameters[len(arguments) :]
        for name in named:
            if name not in rest:
                problem = "is given twice" if name in self.parameters else "is not a parameter"
                raise _arguments.refusal(self.name, name, problem, is_type=True)
        for name in rest:
            if name not in named:
                raise _arguments.refusal(self.name, name, "is missing", is_type=True)
        if len(arguments) > len(self.parameters):
            raise TypeError(
                f"{self.name} takes {len(self.parameters)} arguments, not {len(arguments)}"
            )
        return (*arguments, *[named[name] for name in rest])

    def _sizes(self, grid: Grid, arguments: tuple[Any, ...]) -> list[Any]:
        sizes = grid(dict(zip(self.parameters, arguments, strict=True))) if callable(grid) else grid
        listed = list(sizes) if isinstance(sizes, (tuple, list)) else [sizes]
        if not 1 <= len(listed) <= 3:
            raise ValueError(f"{self.name}: a grid has one to three sizes, not {len(listed)}")
        return listed

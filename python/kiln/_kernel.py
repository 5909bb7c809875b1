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
    """A `KILN_KERNEL`. Launch it as `kernel[grid](arguments..., num_warps=None)`.

    The grid is one to three sizes, or a function that gives them from a dict of the arguments.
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
        return types.MethodType(self._run, grid)

    def __call__(self, *arguments: object, **named: object) -> None:
        raise TypeError(f"a kernel needs a grid: {self.name}[grid](...)")

    def _launch(
        self, grid: Grid, /, *arguments: Any, num_warps: int | None = None, **named: Any
    ) -> None:
        """Makes a launch plain, or says what is wrong with it."""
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

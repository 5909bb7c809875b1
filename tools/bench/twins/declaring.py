"""What a group uses to declare its twins."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

KINDS = ("large", "small", "odd", "offset")
LARGE_ELEMENTS = 1 << 25
LARGE_ROWS = 8192
SMALL_ELEMENTS = 1 << 16
FLAT_BLOCK = 1024

Argument = torch.Tensor | int | float


@triton.jit
def pdl_prologue(PDL: tl.constexpr) -> None:
    if PDL:
        gdc_wait()
        gdc_launch_dependents()


@dataclass(frozen=True)
class Size:
    """Chooses the sizes of one kind of problem, and makes its tensors.

    `scale` shrinks only what `count` and `rows` give, and keeps their remainders by 16. A tiny
    problem therefore runs the same compiled variants as the full one, on both sides.
    """

    kind: str
    scale: float = 1
    device: str = "cuda"

    def pick(self, aligned: int, odd: int, small: int | None = None) -> int:
        """A size that does not scale, such as a row's width."""
        if self.kind == "odd":
            return odd
        return small if self.kind == "small" and small else aligned

    def count(self, each: int = 1, large_elements: int = LARGE_ELEMENTS) -> int:
        """How many items of `each` elements the problem has."""
        elements = SMALL_ELEMENTS if self.kind == "small" else large_elements
        return 16 * max(round(elements * self.scale / each / 16), 1) + self.pick(0, 3)

    def rows(self, width: int) -> int:
        """How many rows a kernel with one program for each row has."""
        return self.count(width, LARGE_ROWS * width)

    def place(self, values: torch.Tensor) -> torch.Tensor:
        """Makes a main tensor, which in the kind "offset" starts one element into its buffer."""
        if self.kind != "offset":
            return values
        return values.new_empty(values.numel() + 1)[1:].view(values.shape).copy_(values)

    def input(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return self.place(self.weights(*shape, dtype=dtype))

    def output(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return self.place(torch.zeros(shape, dtype=dtype, device=self.device))

    def weights(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        """Normal random values in a tensor that is aligned in every kind."""
        return torch.randn(shape, dtype=dtype, device=self.device)

    def indices(self, count: int, limit: int) -> torch.Tensor:
        return torch.randint(limit, (count,), device=self.device)


@dataclass(frozen=True)
class Problem:
    """One launch, which is the same on both sides."""

    grid: tuple[int, ...]
    arguments: tuple[Argument, ...]
    constants: dict[str, int]
    written: tuple[torch.Tensor, ...]
    # The elements of the largest tile, if that is not the product of the constants.
    tile: int | None = None

    @property
    def tile_elements(self) -> int:
        return self.tile or math.prod(self.constants.values())

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in self.arguments if isinstance(x, torch.Tensor))


def cdiv(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def flat(n: int, arguments: tuple[Argument, ...], *written: torch.Tensor) -> Problem:
    """The launch of a kernel whose programs each take `BLOCK` of `n` elements."""
    return Problem((cdiv(n, FLAT_BLOCK),), arguments, {"BLOCK": FLAT_BLOCK}, written)


def by_row(
    rows: int, width: int, arguments: tuple[Argument, ...], *written: torch.Tensor
) -> Problem:
    """The launch of a kernel whose programs each hold a whole row in `BLOCK` lanes."""
    return Problem((rows,), arguments, {"BLOCK": triton.next_power_of_2(width)}, written)


@dataclass(frozen=True)
class Twin:
    # The Kiln kernel has this name too, in the source file of the group.
    name: str
    group: str
    triton_kernel: Any
    problem: Callable[[Size], Problem]


def twin(triton_kernel: Any) -> Callable[[Callable[[Size], Problem]], Twin]:
    """Decorates the function that makes a kernel's problems."""
    function = triton_kernel.fn
    group = function.__module__.rpartition(".")[2]
    return lambda problem: Twin(function.__name__, group, triton_kernel, problem)

"""One case of the sweep, and its tensors."""

import math
from typing import Literal, NamedTuple, TypeAlias

import torch

Sizes: TypeAlias = tuple[int, ...]


class Case(NamedTuple):
    operator: str
    # Of the first input. For `linear` it is M, N and K.
    shape: Sizes
    dtype: Literal["bfloat16", "float16", "float32", "float64"] = "bfloat16"
    trains: bool = False
    dim: int = -1
    # A padded tensor is the first columns of a wider one. Of two inputs, the second is transposed.
    layout: Literal["contiguous", "channels_last", "transposed", "padded"] = "contiguous"
    # How many elements into their buffers the large inputs start.
    offset: int = 0

    def __str__(self) -> str:
        words = [
            f"{self.operator} " + "\N{MULTIPLICATION SIGN}".join(map(str, self.shape)),
            self.dtype,
            f"dimension {self.dim}" * (self.dim != -1),
            self.layout * (self.layout != "contiguous"),
            f"offset {self.offset}" * (self.offset != 0),
            "train" * self.trains,
        ]
        return ", ".join(filter(None, words))

    def plain(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=getattr(torch, self.dtype))

    def large(self, is_last: bool = True) -> torch.Tensor:
        """An input with the case's shape, layout and offset."""
        shape = list(self.shape)
        order = list(range(len(shape)))
        if self.layout == "channels_last":
            order.append(order.pop(1))
        elif self.layout == "transposed" and is_last:
            order.append(order.pop(-2))
        elif self.layout == "padded":
            shape[-1] += 128
        buffer = self.plain(math.prod(shape) + self.offset)[self.offset :]
        stored = buffer.view([shape[dim] for dim in order])
        return stored.movedim(list(range(len(order))), order)[..., : self.shape[-1]]

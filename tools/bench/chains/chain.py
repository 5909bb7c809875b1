"""How a chain is declared."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import torch

Function: TypeAlias = Callable[..., Any]
Sizes: TypeAlias = tuple[int, ...]


class Input(NamedTuple):
    """A tensor in bf16 of normal numbers; or with `classes`, in i64 of numbers below that."""

    shape: Sizes
    trains: bool = True
    classes: int = 0

    def make(self, device: str) -> torch.Tensor:
        if self.classes:
            return torch.randint(self.classes, self.shape, device=device)
        return torch.randn(self.shape, device=device, dtype=torch.bfloat16)


class Chain(NamedTuple):
    # The formula has its name, and takes the same tensors.
    pytorch: Function
    inputs: tuple[Input, ...]
    dim: int | Sizes
    trains: bool

    @property
    def name(self) -> str:
        return self.pytorch.__name__

    @property
    def source(self) -> Path:
        return Path(inspect.getfile(self.pytorch)).with_suffix(".cpp")


CHAINS: list[Chain] = []


def chain(
    *inputs: Input | Sizes, dim: int | Sizes = -1, trains: bool = True
) -> Callable[[Function], Function]:
    """Declares a function in PyTorch as the peer of the formula of its name."""

    def declare(pytorch: Function) -> Function:
        described = tuple(given if isinstance(given, Input) else Input(given) for given in inputs)
        CHAINS.append(Chain(pytorch, described, dim, trains))
        return pytorch

    return declare

"""Tells autograd that `kiln.ops` or `kiln.load`, which have no gradients, write PyTorch tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from kiln import _native


class _WrittenByKiln(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: torch.Tensor) -> torch.Tensor:
        context.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> None:
        raise _native.Error(
            "a tensor was modified by an inplace operation of kiln.ops or kiln.load, which have no "
            "gradients; use kiln.torch"
        )


def count_versions(tensors: Sequence[torch.Tensor]) -> None:
    """Lets autograd notice if one of them is a tensor that it has saved."""
    if not torch.is_inference_mode_enabled():
        for tensor in tensors:
            if tensor.is_inference():
                raise RuntimeError(
                    "an inference tensor cannot be written outside inference mode; clone it"
                )
    torch._C._increment_version(tensors)


def mark(tensors: Sequence[torch.Tensor]) -> None:
    """Records the writes, and makes a backward through a written non-leaf tensor raise an error."""
    count_versions(tensors)
    for tensor in tensors if torch.is_grad_enabled() else ():
        whole = tensor if tensor._base is None else tensor._base
        if not whole.is_leaf:
            _WrittenByKiln.apply(whole)  # type: ignore[no-untyped-call]

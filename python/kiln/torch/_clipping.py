"""`kiln.torch.optim.clip_grad_norm_`."""

import threading
from collections.abc import Iterable
from typing import Any

import torch

from kiln import _native
from kiln._lists import TensorList
from kiln.torch import _batches
from kiln.torch._framework import FOR_CALLS, is_plain


class _Kept(threading.local):
    def __init__(self) -> None:
        # It is empty between calls, but keeps its table.
        self.gradients: TensorList[torch.Tensor] = TensorList()


_kept = _Kept()


def _as_list(gradients: list[Any]) -> list[torch.Tensor] | None:
    """Returns contiguous views of the gradients, or None if they cannot form one list."""
    kinds = {(x.layout, x.dtype, x.device) for x in gradients}
    if (
        len(kinds) != 1
        or not is_plain(*gradients)
        or gradients[0].is_sparse
        or gradients[0].is_complex()
    ):
        return None
    views = [x if x.is_contiguous() else x.permute(_batches.order_of(x)) for x in gradients]
    return views if all(map(torch.Tensor.is_contiguous, views)) else None


@torch.no_grad()
def clip_grad_norm_(
    parameters: torch.Tensor | Iterable[torch.Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> torch.Tensor:
    """Scales the gradients in place so that their total norm is at most `max_norm`.

    It takes the arguments of `torch.nn.utils.clip_grad_norm_`, and also returns the norm from
    before the clipping. For the Euclidean norm of ordinary gradients with one dtype and device, it
    takes four launches and does not wait for the GPU. It passes any other call, such as one on
    DTensors or with `error_if_nonfinite`, to PyTorch's function.

    >>> norm = kiln.torch.optim.clip_grad_norm_(model.parameters(), max_norm=1.0)
    """
    parameters = [parameters] if isinstance(parameters, torch.Tensor) else [*parameters]
    gradients = [gradient for p in parameters if (gradient := p.grad) is not None]
    views = _as_list(gradients) if float(norm_type) == 2 and not error_if_nonfinite else None
    if views is None:
        return torch.nn.utils.clip_grad_norm_(
            parameters, max_norm, norm_type, error_if_nonfinite, foreach
        )
    try:
        _kept.gradients.extend(views)
        norm: torch.Tensor = _native.global_norm(FOR_CALLS, _kept.gradients, float(max_norm))
    finally:
        _kept.gradients.clear()
    return norm.to(gradients[0].dtype)

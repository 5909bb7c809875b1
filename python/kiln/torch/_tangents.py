"""Forward-mode derivatives.

A backward is linear in its gradients, so its own backward with respect to those multiplies by the
Jacobian. That is one launch, which never reads the gradients that it is taken at.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from kiln import _arguments
from kiln.torch._form import Form
from kiln.torch._framework import in_forward_mode


def are_among(given: tuple[Any, ...]) -> bool:
    if not in_forward_mode():
        return False
    # An autograd function's forward turns this off.
    with forward_ad._set_fwd_grad_enabled(True):
        return any(_unpack(argument)[1] is not None for argument in given)


def _unpack(argument: Any) -> Any:
    return (
        forward_ad.unpack_dual(argument) if isinstance(argument, torch.Tensor) else (argument, None)
    )


def of_results(
    op: Form, given: tuple[Any, ...], tangents: Sequence[Any], results: Any
) -> list[torch.Tensor | None]:
    """`tangents` has one or None for each of the given arguments."""
    for parameter, tangent in zip(op.operator.parameters, tangents, strict=False):
        if tangent is not None and parameter.kind == "scalar" and op.order == 0:
            raise _arguments.refusal(op.operator.name, parameter.name, "takes no tangent")
    outputs = results if isinstance(results, tuple) else (results,)
    arguments, wanted = op.split(given)
    varies = [bool(wanted >> i & 1) and y.is_floating_point() for i, y in enumerate(outputs)]
    if not any(varies):
        return [None] * len(outputs)

    def zeros(like: torch.Tensor | None, is_needed: bool) -> torch.Tensor | None:
        if like is None or (op.operator.takes_absent_gradients and not is_needed):
            return None
        return like.new_zeros(()).expand(like.shape)

    input_tangents = [
        tangents[p] if p < len(tangents) and tangents[p] is not None else zeros(arguments[p], False)
        for p in op.signature.tensors
    ]
    bits = sum(is_varying << i for i, is_varying in enumerate(varies))
    second = op.backward().backward()
    pushed = second.overload(*input_tangents, *map(zeros, outputs, varies), *arguments, bits)
    return [pushed[i] if is_varying else None for i, is_varying in enumerate(varies)]


def push(op: Form, given: tuple[Any, ...]) -> Any:
    """Calls the operator on dual tensors that need no gradient."""
    primals, tangents = zip(*map(_unpack, given), strict=True)
    results = op.overload(*primals)
    outputs = results if isinstance(results, tuple) else (results,)
    pairs = zip(outputs, of_results(op, primals, tangents, results), strict=True)
    duals = tuple(
        y if tangent is None else forward_ad.make_dual(y, tangent) for y, tangent in pairs
    )
    return duals if isinstance(results, tuple) else duals[0]

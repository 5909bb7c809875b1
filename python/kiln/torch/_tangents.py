"""Forward-mode derivatives.

A backward is linear in its gradients, so its own backward with respect to those multiplies by the
Jacobian. That is one launch, which never reads the gradients that it is taken at.
"""

from typing import Any

import torch
from torch.autograd import forward_ad

from kiln import _arguments
from kiln.torch._form import Form
from kiln.torch._framework import in_forward_mode


def are_among(given: tuple[Any, ...]) -> bool:
    return in_forward_mode() and any(
        isinstance(argument, torch.Tensor) and forward_ad.unpack_dual(argument).tangent is not None
        for argument in given
    )


def push(op: Form, given: tuple[Any, ...]) -> Any:
    """Calls the operator on dual tensors."""
    pairs = [forward_ad.unpack_dual(a) if isinstance(a, torch.Tensor) else (a, None) for a in given]
    for parameter, (_, tangent) in zip(op.operator.parameters, pairs, strict=False):
        if tangent is not None and parameter.kind == "scalar" and op.order == 0:
            raise _arguments.refusal(op.operator.name, parameter.name, "takes no tangent")
    primals = tuple(primal for primal, _ in pairs)
    results = op.overload(*primals)
    outputs = list(results) if isinstance(results, tuple) else [results]
    arguments, wanted = op.split(primals)
    varying = [i for i, y in enumerate(outputs) if wanted >> i & 1 and y.is_floating_point()]
    if not varying:
        return results

    def zeros(like: torch.Tensor | None, is_needed: bool) -> torch.Tensor | None:
        if like is None or (op.operator.takes_absent_gradients and not is_needed):
            return None
        return like.new_zeros(()).expand(like.shape)

    tangents = [pairs[p][1] if p < len(pairs) else None for p in op.signature.tensors]
    tangents = [
        zeros(arguments[position], False) if tangent is None else tangent
        for position, tangent in zip(op.signature.tensors, tangents, strict=True)
    ]
    gradients = [zeros(output, i in varying) for i, output in enumerate(outputs)]
    second = op.backward().backward()
    pushed = second.overload(*tangents, *gradients, *arguments, sum(1 << i for i in varying))
    for i in varying:
        outputs[i] = forward_ad.make_dual(outputs[i], pushed[i])
    return tuple(outputs) if isinstance(results, tuple) else outputs[0]

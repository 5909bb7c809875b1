"""A formula's function when it is given `out=`, `dtype=` or lists."""

import types
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from kiln import _arguments, _catalogue, _definitions, _lists, _native
from kiln._catalogue import Operator
from kiln.torch import _values
from kiln.torch._framework import FOR_CALLS, is_plain

Function: TypeAlias = Callable[..., Any]

# A formula with a `dtype` is an operator of its own, which is defined when it is first called.
_definers: dict[str, Callable[[], Function]] = {}
# torch.compile reads a module's attributes afresh, but a dict's items only once.
_with_dtype = types.ModuleType("kiln_with_dtype")


@_values.run_while_tracing
def _define(key: str) -> str:
    if not hasattr(_with_dtype, key):
        with _definitions.LOCK:
            if not hasattr(_with_dtype, key):
                setattr(_with_dtype, key, _definers[key]())
    return key


def _write(name: str, result: torch.Tensor, out: Any) -> None:
    """Refuses what the kernel's own call would. As in PyTorch, an empty tensor is resized."""
    _values.check_tensor(name, "out", out)
    if torch.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        problem = "does not support gradients; use torch.no_grad()"
        raise _arguments.refusal(name, "out", problem)
    if result.is_floating_point() > out.is_floating_point() or out.device != result.device:
        problem = (
            f"is {out.dtype} on {out.device}, but the result is {result.dtype} on {result.device}"
        )
        raise _arguments.refusal(name, "out", problem)
    if out.shape != result.shape and out.numel() != 0:
        problem = f"has the shape {list(out.shape)}, but the result has {list(result.shape)}"
        raise _arguments.refusal(name, "out", problem)
    (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def bind(
    operator: Operator, suffix: str, functional: Function, make: Callable[[Operator, str], Function]
) -> Function:
    """Like `_lists.bind`. `functional` takes converted arguments, as what `make` gives does."""
    natively = _lists.bind(operator, FOR_CALLS)
    key = operator.name + suffix

    def define() -> Function:
        described = _catalogue.read_operator(_native.with_dtype(operator.handle))
        parameters = tuple(p._replace(default=_catalogue.REQUIRED) for p in operator.parameters)
        renamed = described._replace(
            name=f"{operator.name}_with_dtype",
            parameters=(*parameters, described.parameters[-1]),
        )
        return make(renamed, suffix)

    _definers[key] = define

    def call(out: Any, dtype: Any, *given: Any) -> Any:
        if any(map(_lists.is_list, given)):
            return natively(out, dtype, *given)
        outputs = () if out is None else _lists.outputs_in(operator, out)
        is_resized = any(isinstance(x, torch.Tensor) and x.shape == (0,) for x in outputs)
        if outputs and not is_resized and is_plain(*given, *outputs):
            return natively(out, dtype, *given)
        if dtype is None:
            results = functional(*given)
        else:
            results = getattr(_with_dtype, _define(key))(*given, dtype)
        for output, result in zip(
            outputs, results if len(outputs) > 1 else [results], strict=False
        ):
            _write(operator.name, result, output)
        return results if out is None else out

    return call

"""Arguments that are not tensors, in the types that PyTorch's dispatcher takes."""

from typing import Any

import torch
from torch.fx import Proxy

from kiln import _arguments
from kiln._catalogue import Parameter
from kiln.torch._framework import DTYPES


def run_while_tracing(function: Any) -> Any:
    """This is `torch.compiler.assume_constant_result`, without the seconds that importing takes."""
    function._dynamo_marked_constant = True
    return function


@run_while_tracing
def _dtype(function: str, name: str, given: Any) -> torch.dtype:
    kiln_name = _arguments.dtype_name(function, name, given)
    if kiln_name not in DTYPES:
        raise _arguments.refusal(function, name, f"is {kiln_name}, which PyTorch lacks")
    return DTYPES[kiln_name]


def plain(function: str, parameter: Parameter, value: Any) -> Any:
    """Converts an argument as `_arguments.plain` does, but keeps a symbolic number symbolic."""
    if isinstance(value, torch.Tensor):
        raise _arguments.refusal(function, parameter.name, "takes no tensor", is_type=True)
    if isinstance(value, (Proxy, torch.SymInt, torch.SymFloat, torch.SymBool)):
        return value
    if value is None and parameter.is_optional:
        return None
    if parameter.kind == "dtype":
        return _dtype(function, parameter.name, value)
    value = _arguments.plain(function, parameter.described, value)
    if (
        not torch.compiler.is_compiling()
        and isinstance(value, int)
        and not -(2**63) <= value < 2**63
    ):
        if parameter.kind == "scalar":
            return float(value)
        raise _arguments.refusal(function, parameter.name, "does not fit in 64 bits")
    return value


def is_changing(value: Any) -> bool:
    """Whether it is a float that `torch.compile` has seen change, and now keeps symbolic."""
    if not (torch.compiler.is_dynamo_compiling() and isinstance(value, float)):
        return False
    from torch.fx.experimental.symbolic_shapes import has_static_value

    return not has_static_value(value)


def check_tensor(function: str, name: str, value: Any) -> None:
    if value is not None and not isinstance(value, (torch.Tensor, Proxy)):
        problem = f"takes a tensor, not {type(value).__name__}"
        raise _arguments.refusal(function, name, problem, is_type=True)

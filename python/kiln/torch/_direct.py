"""Lets a call of `torch.ops.kiln.name` on plain tensors go past the dispatcher.

The dispatcher would convert the arguments twice, only to find the kernel that the shortcut calls.
Compiled graphs call these operators too.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from kiln.torch import _flops
from kiln.torch._form import Form


def install(op: Form, target: Any, shortcut: Callable[..., Any] | None) -> None:
    """`target` is the operator's overload, or its packet. Its hash changes, so it must be new."""
    dispatched = target._op
    most, least = len(op.signature.parameters), op.signature.num_required
    count = functools.partial(_flops.of_product, op) if _flops.is_counted(op) else None

    @functools.wraps(dispatched)
    def call(*given: Any, **named: Any) -> Any:
        if shortcut is not None and not named and least <= len(given) <= most:
            results = shortcut(*(given if len(given) == most else op.signature.complete(given)))
            if results is not NotImplemented:
                return results
        if count is not None:
            _flops.register(op.overload.overloadpacket, count)
        return dispatched(*given, **named)

    target._op = call
    torch.jit._builtins._register_builtin(call, f"kiln::{op.name}")

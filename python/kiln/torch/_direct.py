"""Lets a call of `torch.ops.kiln.name` on plain tensors go past the dispatcher.

The dispatcher would convert the arguments twice, only to find the kernel that the shortcut calls.
Compiled graphs call these operators too.
"""

import functools
from typing import Any

import torch

from kiln.torch import _flops
from kiln.torch._form import Form


def install(op: Form, target: Any, shortcut: Any) -> None:
    """`target` is the operator's overload, or its packet. Its hash changes, so it must be new.

    `shortcut` is the native call, or None.
    """
    dispatched = target._op
    defaults = op.signature.complete(())
    counts = range(op.signature.num_required, len(defaults) + 1) if shortcut else ()
    count = functools.partial(_flops.of_product, op) if _flops.is_counted(op) else None

    @functools.wraps(dispatched)
    def call(*given: Any, **named: Any) -> Any:
        if not named and len(given) in counts:
            results = shortcut(*given, *defaults[len(given) :])
            if results is not NotImplemented:
                return results
        if count is not None:
            _flops.register(op.overload.overloadpacket, count)
        return dispatched(*given, **named)

    target._op = call
    torch.jit._builtins._register_builtin(call, f"kiln::{op.name}")

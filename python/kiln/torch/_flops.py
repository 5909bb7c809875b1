"""Has `FlopCounterMode` count the products."""

import sys
from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from kiln._epilogues import PRODUCTS
from kiln.torch._form import Form


def register(packet: Any, count: Callable[..., int]) -> None:
    """Call it before each call of the operator, as the counter takes too long to import.

    `count` takes that call's arguments, and its results as `out_val`.
    """
    if counters := sys.modules.get("torch.utils.flop_counter"):
        counters.flop_registry.setdefault(packet, count)
        for mode in _get_current_dispatch_mode_stack():
            if isinstance(mode, counters._FlopCounterMode):
                mode.counter.flop_registry.setdefault(packet, count)


def is_counted(op: Form) -> bool:
    """Tells whether the operator is a matrix product or the first backward of one."""
    return op.order < 2 and op.operator.name.partition("_then_")[0] in PRODUCTS


def of_product(op: Form, *given: Any, out_val: Any) -> int:
    count = op.operator.num_outputs
    if op.order == 0:
        result, left, products = out_val[0] if count > 1 else out_val, given[0], 1
    else:
        result = next(gradient for gradient in given[:count] if gradient is not None)
        # The backward of an epilogue computes the product again.
        left, products = given[count], (given[-1] & 3).bit_count() + ("_then_" in op.name)
    flops: int = 2 * products * result.numel() * left.shape[-1]
    return flops

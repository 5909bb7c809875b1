"""What the native module needs to know about an array library."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from kiln import _arguments

Sizes: TypeAlias = tuple[int, ...]

# Kiln's dtypes, by the names that PyTorch, NumPy and ml_dtypes agree on.
DTYPE_NAMES = {
    "bool": "boolean",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "float8_e8m0fnu": "f8e8m0",
    "float4_e2m1fn_x2": "f4e2m1x2",
}
LONG_DTYPE_NAMES = {short: long for long, short in DTYPE_NAMES.items()}


class Entry(enum.IntEnum):
    """How the arguments of a native call are given."""

    ARRAYS = 0
    # As arrays, but the call does nothing and gives `NotImplemented` unless all of it is plain.
    SHORTCUT = 1
    # Each tensor as its shape, strides and dtype. Nothing is computed.
    LAYOUTS = 2


class Framework(NamedTuple):
    # For an array with no C exchange API: a DLPack capsule, the stream that it is ready on, and
    # whether it is read-only in a way that the capsule may not tell.
    export: Callable[[Any], tuple[object, int, bool]]
    # Takes an array on the right device, a shape, strides with no gaps, and a dtype's name.
    empty: Callable[[Any, Sizes, Sizes, str], object]
    # This is a faster `empty` for a result with the layout of a given contiguous array.
    empty_like: Callable[[Any], object] | None = None
    mark_written: Callable[[tuple[Any, ...]], None] | None = None

    # A shortcut is taken only for arrays of these very types, and if no veto is true. An array
    # needs a gradient if it has `requires_grad` while `records_gradients` is true.
    plain_types: tuple[type, ...] = ()
    thread_vetoes: tuple[Callable[[], object], ...] = ()
    records_gradients: Callable[[], bool] | None = None
    # This is faster still on the current GPU. It takes a shape, strides and an array's `dtype`.
    empty_on_gpu: Callable[[Sizes, Sizes, Any], object] | None = None
    # While `is_profiling()` is true, a call runs inside the context `profiler_event(name)`.
    is_profiling: Callable[[], bool] | None = None
    profiler_event: Callable[[str], Any] | None = None
    plain_argument: Callable[..., Any] = _arguments.plain

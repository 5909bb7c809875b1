"""Kiln's kernels from Python. Importing touches no GPU.

`kiln.ops` and `kiln.load` work on NumPy and CuPy arrays; `kiln.torch` has the same for PyTorch.
"""

from typing import NamedTuple

from kiln import _native, ops
from kiln._arrays import load
from kiln._kernel import Kernel
from kiln._lists import TensorList
from kiln._native import (
    ArgumentError,
    ArgumentTypeError,
    CacheMiss,
    DeviceError,
    Error,
    InternalError,
    KernelError,
    wait_for_compiles,
)
from kiln._paths import cmake_directory, include_directory

__version__ = _native.version
__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "CacheMiss",
    "DeviceError",
    "Error",
    "InternalError",
    "Kernel",
    "KernelError",
    "Stats",
    "TensorList",
    "cdiv",
    "cmake_directory",
    "include_directory",
    "load",
    "ops",
    "stats",
    "wait_for_compiles",
]


class _Counts(NamedTuple):
    traces: int
    compiles: int
    disk_hits: int
    tunings: int


class Stats(_Counts):
    """It unpacks to its first four counts. `fallbacks` is only an attribute."""

    fallbacks: int = 0


def stats() -> Stats:
    """What this process has done so far."""
    *counts, fallbacks = _native.stats()
    found = Stats(*counts)
    found.fallbacks = fallbacks
    return found


def cdiv(a: int, b: int) -> int:
    """`a / b`, rounded up, for a positive `b`."""
    return (a + b - 1) // b

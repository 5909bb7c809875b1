"""Kiln runs GPU kernels that are written in C++ on Python's arrays.

`kiln.ops` and `kiln.load` work on NumPy and CuPy arrays, and `kiln.torch` offers the same for
PyTorch. Importing the package does not initialise a GPU.

>>> import kiln, numpy
>>> y = kiln.ops.gelu(numpy.linspace(-2, 2, 5))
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
    """Holds the counters that `kiln.stats` returns.

    - `traces` counts how often a kernel was traced.
    - `compiles` counts the variants that were compiled.
    - `disk_hits` counts the variants that were loaded from the disk cache.
    - `tunings` counts how often the candidates of an autotuned kernel were timed.
    - `fallbacks` counts how often a more general variant ran in place of the specialised one.

    It unpacks as a tuple of the first four. `fallbacks` is available only as an attribute.
    """

    fallbacks: int = 0


def stats() -> Stats:
    """Returns how often this process has traced, compiled, loaded and autotuned kernels.

    >>> before = kiln.stats().compiles
    >>> y = kiln.ops.gelu(x)
    >>> has_compiled = kiln.stats().compiles > before
    """
    *counts, fallbacks = _native.stats()
    found = Stats(*counts)
    found.fallbacks = fallbacks
    return found


def cdiv(a: int, b: int) -> int:
    """Returns `a / b` rounded up, such as the number of blocks of size `b` that cover `a` elements.

    `b` must be positive.

    >>> kiln.cdiv(1000, 256)
    4
    """
    return (a + b - 1) // b

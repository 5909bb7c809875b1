from collections.abc import Callable
from typing import Any, TypeAlias

from kiln._catalogue import Binding
from kiln._framework import Entry, Framework

# Its name, its kind, and the values and names of an enum.
_Parameter: TypeAlias = tuple[str, str, tuple[tuple[int, str], ...]]
_Roles: TypeAlias = tuple[tuple[str, str], ...]
# A handle, the name, parameters, defaults, the number of outputs, whether it has an in-place form
# and one with tensors for scalars, the autocast rule, the roles of parameters, which of them are
# optional, whether a backward takes absent gradients and finds its copies, whether it is a
# formula, and whether it has a backward from its output.
_Operator: TypeAlias = tuple[
    object,
    str,
    tuple[_Parameter, ...],
    tuple[object, ...],
    int,
    int,
    int,
    str,
    _Roles,
    tuple[bool, ...],
    int,
    int,
    int,
    int,
]
_Kernel: TypeAlias = tuple[object, str, tuple[_Parameter, ...]]
Definitions: TypeAlias = tuple[tuple[_Operator, ...], tuple[_Kernel, ...]]

version: str

class Error(RuntimeError):
    """This is the base class of Kiln's errors."""

class CacheMiss(Error):
    """A kernel is not cached, and the cache is frozen or the compiler library is absent."""

class KernelError(Error):
    """A kernel or formula has a mistake. The attribute `kernel` holds its name."""

    kernel: str | None

class ArgumentError(Error):
    """An argument is invalid. The attribute `argument` holds the parameter's name."""

    argument: str | None

class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has the wrong type. This error is also a `TypeError`."""

class DeviceError(Error):
    """A device or its driver is absent, is out of memory or has failed."""

class InternalError(Error):
    """Kiln itself has a bug. The message holds what a bug report needs."""

def describe_all() -> Definitions: ...
def is_source(path: bytes, /) -> bool: ...
def isolated(library: bytes, /) -> bytes: ...
def open_library(path: bytes, shown_as: bytes, /) -> Definitions: ...
def parse_dtype(name: str, /) -> str: ...
def describe_formula(name: str, /) -> _Operator: ...
def find_kernel(name: str, /) -> object: ...
def describe_part(handle: object, /, *suffixes: str) -> _Operator: ...
def with_dtype(formula_handle: object, /) -> _Operator: ...
def fuse(formula_handle: object, is_linear: bool, /) -> _Operator: ...
def stats() -> tuple[int, int, int, int, int]: ...
def wait_for_compiles() -> None:
    """Waits until the background compiles that earlier calls started have finished.

    It matters only with `KILN_COMPILE_IN_BACKGROUND`. Call it before you capture a CUDA graph.
    """

def bind_operator(binding: Binding, /) -> Callable[..., Any]:
    """A function of all the operator's arguments.

    It gives an array, or a tuple for several outputs and for a backward. With `Entry.LAYOUTS` it
    gives the operator's subscripts, the layout of each result, and what `reached`, `copies` and
    `reads` of <kiln/operator.h> give. `Binding.saves` changes both the
    arguments and the results.
    """

def bind_formula(
    handle: object, framework: Framework, names: tuple[str, ...], /
) -> Callable[..., Any]:
    """A function of a dtype's name or None, the operator's arguments, and all its outputs or none.

    A list of arrays or a number may stand for a tensor. Without outputs, it gives new ones.
    """

def global_norm(framework: Framework, tensors: object, max_norm: float = ..., /) -> Any:
    """Returns the tensors' global norm. With `max_norm`, it also clips them."""

def bind_kernel(
    handle: object, framework: Framework, entry: Entry, otherwise: Callable[..., Any] | None, /
) -> Callable[..., Any]:
    """A function of a grid, the kernel's arguments and perhaps `num_warps=`.

    It passes the call on to `otherwise` unless the grid is an int or a tuple of ints and each
    argument is given once, and where a shortcut must be left. With `Entry.LAYOUTS` it launches
    nothing, and gives a bit for each parameter that would be written.
    """

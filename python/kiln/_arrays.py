"""Operators and kernels on NumPy and CuPy arrays."""

import contextlib
import os
import random
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

from kiln import _lists, _loading, _native, _roles
from kiln._catalogue import Binding, Catalogue, Operator
from kiln._epilogues import Epilogues
from kiln._framework import LONG_DTYPE_NAMES, Entry, Framework, Sizes
from kiln._functions import make_function, publish
from kiln._kernel import Kernel

_CUDA_DEVICE_TYPES = (2, 13)
_LEGACY_DEFAULT_STREAM = 1
# Their arrays never change, but their DLPack capsules do not say so.
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow")


def _library_of(array: object) -> Any:
    """Returns the module `numpy` or `cupy` if the array belongs to it, and otherwise None."""
    for name in ("numpy", "cupy"):
        if (library := sys.modules.get(name)) and isinstance(array, library.ndarray):
            return library
    return None


def _device_of(array: Any) -> contextlib.AbstractContextManager[Any]:
    """CuPy's current stream and new arrays belong to its current device."""
    library = _library_of(array)
    return array.device if library and library.__name__ == "cupy" else contextlib.nullcontext()


def _export(array: Any) -> tuple[object, int, bool]:
    stream = None
    read_only = type(array).__module__.partition(".")[0] in _IMMUTABLE_LIBRARIES
    if array.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES:
        with _device_of(array):
            interface = {} if read_only else getattr(array, "__cuda_array_interface__", {})
        stream = interface.get("stream") or _LEGACY_DEFAULT_STREAM
        read_only = read_only or interface.get("data", (0, False))[1]
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 3), copy=False)
    except TypeError:  # It is older than DLPack 1.0.
        capsule = array.__dlpack__(stream=stream)
    return capsule, stream or 0, read_only


def _empty(like: Any, shape: Sizes, strides: Sizes, dtype: str) -> object:
    library = _library_of(like)
    if library is None:
        raise TypeError(
            f"kiln.ops makes NumPy and CuPy arrays, not {type(like).__name__}; "
            "kiln.torch has the operators for PyTorch"
        )
    try:
        array_dtype = library.dtype(LONG_DTYPE_NAMES[dtype])
    except (KeyError, TypeError):
        raise _native.Error(f"the result is {dtype}, which {library.__name__} lacks") from None
    order = sorted(range(len(shape)), key=lambda dim: -strides[dim])
    with _device_of(like):
        array = library.empty([shape[dim] for dim in order], array_dtype)
    return array if order == sorted(order) else array.transpose([*map(order.index, sorted(order))])


def _make_seed(like: Any, seed: Any) -> Any:
    if seed is not None and not isinstance(seed, int):
        return seed
    value = random.getrandbits(63) if seed is None else seed
    library = _library_of(like)
    if library is None and hasattr(like, "new_full"):
        return like.new_full((), value, dtype=sys.modules["torch"].int64)
    with _device_of(like):
        return library and library.asarray(value, "int64")


def _mark_written(arrays: tuple[Any, ...]) -> None:
    torch = sys.modules.get("torch")
    if tensors := [array for array in arrays if torch and isinstance(array, torch.Tensor)]:
        from kiln import _foreign_writes

        _foreign_writes.mark(tensors)


FRAMEWORK = Framework(_export, _empty, mark_written=_mark_written)


def make_functions(operators: Iterable[Operator], build: str = "") -> dict[str, Callable[..., Any]]:
    functions = {}
    for operator in operators:
        binding = Binding(operator.handle, FRAMEWORK, Entry.ARRAYS, operator.names)
        parameters, start, helpers = _roles.prelude(operator, _make_seed)
        helpers |= {
            "_kiln_is_list": _lists.is_list,
            "_kiln_general": _lists.bind(operator, FRAMEWORK),
        }
        end = f"\n  return _kiln_call({', '.join(operator.names)})"
        for in_place in [False, True] if operator.has_in_place else [False]:
            name = operator.name + "_" * in_place
            branches = _lists.branches(operator, in_place=in_place)
            call = binding._replace(in_place=in_place).bind()
            functions[name] = make_function(
                name,
                parameters,
                start + branches.for_options + branches.for_lists + end,
                {"_kiln_call": call, **helpers},
                options=branches.options,
            )
        EPILOGUES.add(functions[operator.name], operator, build)
    return functions


EPILOGUES: Epilogues = Epilogues(lambda fused, build: make_functions([fused], build)[fused.name])


def _fill(module: types.ModuleType, catalogue: Catalogue, build: str) -> None:
    publish(vars(module), make_functions(catalogue.operators, build))
    publish(vars(module), {kernel.name: Kernel(kernel, FRAMEWORK) for kernel in catalogue.kernels})


def load(file: str | os.PathLike[str]) -> types.ModuleType:
    """Loads the formulas and kernels of a C++ file as a module that works on NumPy and CuPy arrays.

    `file` is a C++ source file, or a shared library from `kiln build`. A source file is built with
    `$CXX` and `$CXXFLAGS`, and the build is cached until the file or one of its headers changes. A
    failed build raises `kiln.Error` with the compiler's message.

    Each formula becomes a function, and each `KILN_KERNEL` becomes a `kiln.Kernel`. For PyTorch
    tensors and gradients, use `kiln.torch.load`.

    >>> mine = kiln.load("mine.cpp")
    >>> y = mine.tanh_gate(gate, up)
    """
    return _loading.load(file, "kiln_arrays", _fill)

"""`kiln.torch.load` and `kiln.torch.load_inline`."""

import os
import sys
import types

import torch

from kiln import _loading
from kiln._catalogue import Catalogue
from kiln._functions import publish
from kiln.torch import _layers, _wrappers
from kiln.torch._kernel import Kernel

# The names in `torch.ops.kiln` that stand for the last build of a user's operator.
_aliases: set[str] = set()


def _fill(module: types.ModuleType, catalogue: Catalogue, build: str) -> None:
    # With the build in its name, a graph that was compiled for an older one is never used.
    functions = _wrappers.make_functions(catalogue.operators, f"_{build}")
    ops = types.SimpleNamespace()
    for operator in catalogue.operators:
        for form in ["", "_"] if operator.has_in_place else [""]:
            packet = getattr(torch.ops.kiln, f"{operator.name}_{build}{form}")
            name = operator.name + form
            setattr(ops, name, packet)
            # A higher backward of the library's is defined only when it is first needed.
            if name in _aliases or not (hasattr(torch.ops.kiln, name) or "_backward" in name):
                _aliases.add(name)
                setattr(torch.ops.kiln, name, packet)

    nn = sys.modules[f"{module.__name__}_nn"] = types.ModuleType(f"{module.__name__}_nn")
    publish(vars(nn), _layers.make_layers(catalogue.operators, functions, like_pytorch=False))
    vars(module).update(nn=nn, ops=ops, __all__=["nn", "ops"])
    publish(vars(module), functions)
    publish(vars(module), {kernel.name: Kernel(kernel, build) for kernel in catalogue.kernels})


def load(file: str | os.PathLike[str]) -> types.ModuleType:
    """Loads the formulas and kernels of a C++ file as a module that works on PyTorch tensors.

    `file` is a C++ source file, or a shared library from `kiln build`. A source file is built with
    `$CXX` and `$CXXFLAGS`, and the build is cached until the file or one of its headers changes. A
    failed build raises `kiln.Error` with the compiler's message.

    Each formula becomes a differentiable function, a layer in the module's `nn`, and a `torch.ops`
    operator in its `ops`. Each `KILN_KERNEL` becomes a `kiln.Kernel`.

    >>> mine = kiln.torch.load("mine.cpp")
    >>> y = mine.tanh_gate(gate, up)
    >>> layer = mine.nn.TanhGate()
    """
    return _loading.load(file, "kiln_torch", _fill)


def load_inline(source: str) -> types.ModuleType:
    """Builds C++ source text, and returns a module of its formulas and kernels, as `load` does.

    Kiln puts `#include <kiln/kiln.h>` and `using namespace kiln;` before the text.

    >>> mine = kiln.torch.load_inline("KILN_ELEMENTWISE(cube, Value x) { return x * x * x; }")
    >>> y = mine.cube(x)
    """
    return _loading.load_text(source, "kiln_torch", _fill)

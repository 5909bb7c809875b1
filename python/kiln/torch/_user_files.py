"""`kiln.torch.load`."""

import os
import sys
import types

import torch

from kiln import _catalogue, _loading
from kiln._catalogue import Catalogue
from kiln._functions import publish
from kiln.torch import _layers, _wrappers
from kiln.torch._kernel import Kernel

_TAKEN = {"launch", "name"} | {operator.name for operator in _catalogue.LIBRARY}


def _fill(module: types.ModuleType, catalogue: Catalogue, build: str) -> None:
    # With the build in its name, a graph that was compiled for an older one is never used.
    functions = _wrappers.make_functions(catalogue.operators, f"_{build}")
    ops = types.SimpleNamespace()
    for operator in catalogue.operators:
        for form in ["", "_"] if operator.has_in_place else [""]:
            packet = getattr(torch.ops.kiln, f"{operator.name}_{build}{form}")
            setattr(ops, operator.name + form, packet)
            if operator.name not in _TAKEN:
                setattr(torch.ops.kiln, operator.name + form, packet)

    nn = sys.modules[f"{module.__name__}_nn"] = types.ModuleType(f"{module.__name__}_nn")
    publish(vars(nn), _layers.make_layers(catalogue.operators, functions, like_pytorch=False))
    vars(module).update(nn=nn, ops=ops, __all__=["nn", "ops"])
    publish(vars(module), functions)
    publish(vars(module), {kernel.name: Kernel(kernel, build) for kernel in catalogue.kernels})


def load(file: str | os.PathLike[str]) -> types.ModuleType:
    """A module of the formulas and kernels in a C++ file, or in a library from `kiln build`.

    A file is built once, and again after it or one of its headers has changed. The module's `nn`
    has a layer for each formula, and its `ops` the `torch.ops` operator.
    """
    return _loading.load(file, "kiln_torch", _fill)

"""Runs Kiln's formulas and block-style examples on PyTorch's tensors, through operators.cpp."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import torch

Tensors = Sequence[torch.Tensor]

DTYPES = {
    "f8e4m3": torch.float8_e4m3fn,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
}
NAMES = {dtype: name.encode() for name, dtype in DTYPES.items()}


class BenchTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("on_gpu", ctypes.c_bool),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    )


def describe(tensor: torch.Tensor) -> BenchTensor:
    integers = ctypes.c_int64 * tensor.ndim
    shape, strides = integers(*tensor.shape), integers(*tensor.stride())
    return BenchTensor(
        tensor.data_ptr(), NAMES[tensor.dtype], tensor.is_cuda, tensor.ndim, shape, strides
    )


class Kiln:
    def __init__(self, build: Path) -> None:
        self._run = ctypes.CDLL(str(build.resolve() / "lib/libkiln_bench.so")).kiln_bench_run
        self._run.restype = ctypes.c_char_p

    def run(self, name: str, inputs: Tensors, outputs: Tensors, pdl: bool = True) -> None:
        tensors = [describe(tensor) for tensor in (*inputs, *outputs)]
        error = self._run(
            name.encode(),
            (BenchTensor * len(tensors))(*tensors),
            ctypes.c_size_t(len(inputs)),
            ctypes.c_size_t(len(outputs)),
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream if inputs[0].is_cuda else 0),
            ctypes.c_bool(pdl),
        )
        if error:
            raise RuntimeError(error.decode())

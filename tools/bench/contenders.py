"""Each operator in Kiln, Triton and PyTorch. All of them write into the outputs they are given."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
import triton
import triton_kernels

Tensors = Sequence[torch.Tensor]
Contender = Callable[[str, Tensors, Tensors], None]

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
# Block size and warps. Triton is credited with the fastest; Kiln runs as its library ships.
TRITON_CONFIGS = ((1024, 4), (512, 4), (2048, 8), (4096, 8))


def run_pytorch(name: str, inputs: Tensors, outputs: Tensors) -> None:
    """The kernels that eager PyTorch and its autograd run."""
    aten = torch.ops.aten
    if name == "relu":
        torch.clamp_min(inputs[0], 0, out=outputs[0])
    elif name == "relu_backward":
        aten.threshold_backward.grad_input(*inputs, 0, grad_input=outputs[0])
    elif name == "silu_mul_backward":
        grad, gate, up = inputs
        torch.mul(grad, up, out=outputs[0])
        aten.silu_backward.grad_input(outputs[0], gate, grad_input=outputs[0])
        aten.silu.out(gate, out=outputs[1]).mul_(grad)
    else:
        gate, up = inputs if name == "silu_mul" else inputs[0].chunk(2, dim=-1)
        aten.silu.out(gate, out=outputs[0]).mul_(up)


def run_triton(block: int, warps: int, name: str, inputs: Tensors, outputs: Tensors) -> None:
    kernel = getattr(triton_kernels, name)
    if name == "silu_mul_rows":
        rows, width = outputs[0].shape
        # The row decides the block, so the configurations differ in warps alone: 2 to 16.
        kernel[(rows,)](
            *inputs, *outputs, width, triton.next_power_of_2(width), num_warps=block // 256
        )
    else:
        n = outputs[0].numel()
        kernel[(triton.cdiv(n, block),)](*inputs, *outputs, n, block, num_warps=warps)


class Kiln:
    def __init__(self, build: Path) -> None:
        self._run = ctypes.CDLL(str(build.resolve() / "lib/libkiln_bench.so")).kiln_bench_run
        self._run.restype = ctypes.c_char_p

    def run(self, pdl: bool, name: str, inputs: Tensors, outputs: Tensors) -> None:
        def addresses(tensors: Tensors) -> ctypes.Array[ctypes.c_void_p]:
            return (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))

        shape = inputs[0].shape
        dtype = next(key for key, value in DTYPES.items() if value == inputs[0].dtype)
        error = self._run(
            name.encode(),
            dtype.encode(),
            (ctypes.c_int64 * len(shape))(*shape),
            ctypes.c_size_t(len(shape)),
            addresses(inputs),
            addresses(outputs),
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
            ctypes.c_bool(pdl),
        )
        if error:
            raise RuntimeError(error.decode())


def all_contenders(build: Path) -> dict[str, Contender]:
    kiln = Kiln(build)
    return {
        "kiln": partial(kiln.run, True),
        "kiln_no_pdl": partial(kiln.run, False),
        **{f"triton_{b}x{w}": partial(run_triton, b, w) for b, w in TRITON_CONFIGS},
        "pytorch": run_pytorch,
    }

"""Each operator in Kiln, Triton and PyTorch. All of them write into the outputs they are given."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import triton
import triton_kernels
from bridge import Kiln, Tensors

Contender = Callable[[str, Tensors, Tensors], None]

FORMULAS = {
    "relu_backward": "relu.backward_from_output",
    "silu_mul_backward": "silu_mul.backward",
    "silu_mul_rows": "silu_mul",
}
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


def run_formula(kiln: Kiln, pdl: bool, name: str, inputs: Tensors, outputs: Tensors) -> None:
    if name == "silu_mul_rows":
        inputs = inputs[0].chunk(2, dim=-1)
    kiln.run(FORMULAS.get(name, name), inputs, outputs, pdl)


def all_contenders(build: Path) -> dict[str, Contender]:
    kiln = Kiln(build)
    return {
        "kiln": partial(run_formula, kiln, True),
        "kiln_no_pdl": partial(run_formula, kiln, False),
        "kiln_block": lambda name, inputs, outputs: kiln.run(f"block_{name}", inputs, outputs),
        **{f"triton_{b}x{w}": partial(run_triton, b, w) for b, w in TRITON_CONFIGS},
        "pytorch": run_pytorch,
    }

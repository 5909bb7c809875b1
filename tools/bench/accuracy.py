"""The error of every operator of the library and of its gradient, against f64."""

import inspect
from pathlib import Path
from typing import Any

import torch
from bridge import DTYPES, Kiln, Tensors
from torch_operators import BROADCASTING, ELEMENTWISE, EXACT, Function

F32_INPUTS = 2**22
# Where a 16-bit result cancels, it may be off by this much.
ABSOLUTE = 1e-6


def first_inputs(dtype: torch.dtype) -> torch.Tensor:
    """Every finite 16-bit value. In f32, half of all exponents and half from 2^-12 to 2^7."""
    if dtype.itemsize == 2:
        values = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    else:
        half = F32_INPUTS // 2
        anywhere = torch.randint(-(2**31), 2**31, (half,)).to(torch.int32).view(dtype)
        near = torch.exp2(torch.rand(half) * 19 - 12) * torch.randn(half).sign()
        values = torch.cat([anywhere, near])
    return values[values.isfinite()]


def ulp_errors(got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
    info = torch.finfo(got.dtype)
    # Infinity stands for the first power of two that is too large.
    limit = info.max / (1 - info.eps / 2)
    distance = (got.double().clamp(-limit, limit) - want.clamp(-limit, limit)).abs()
    exponent = torch.frexp(want.abs().clamp(info.tiny, info.max)).exponent - 1
    return (distance / torch.exp2(exponent.double()) / info.eps).nan_to_num(torch.inf, torch.inf)


def with_gradient(function: Function, inputs: Tensors) -> list[torch.Tensor]:
    """The result, and its derivative by the first input."""
    x = inputs[0].clone().requires_grad_()
    y = function(x, *inputs[1:])
    return [y.detach(), torch.autograd.grad(y, x, torch.ones_like(y))[0]]


def measure_operator(kiln: Kiln, name: str, function: Function, inputs: Tensors) -> dict[str, Any]:
    x = inputs[0]
    results = [torch.full_like(x, torch.nan) for _ in range(2)]
    kiln.run(name, inputs, results[:1])
    kiln.run(f"{name}.backward", [torch.ones_like(x), *inputs], results[1:])
    exact = with_gradient(EXACT.get(name, function), [tensor.double() for tensor in inputs])
    peers = with_gradient(function, inputs)

    figures: dict[str, Any] = {}
    for part, got, want, peer in zip(("forward", "gradient"), results, exact, peers, strict=True):
        errors = ulp_errors(got, want)
        if x.dtype == torch.float32:
            figures[part] = {
                "ulp": errors.max().item(),
                "pytorch_ulp": ulp_errors(peer, want).max().item(),
            }
        else:
            cancels = (errors > 1) & ((got.double() - want).abs() <= ABSOLUTE)
            figures[part] = {"ulp": errors[~cancels].max().item(), "cancel": int(cancels.sum())}
    return figures


def measure(build: Path, device: str = "cuda") -> dict[str, dict[str, Any]]:
    kiln = Kiln(build)
    torch.manual_seed(0)
    operators = ELEMENTWISE | BROADCASTING
    figures: dict[str, dict[str, Any]] = {name: {} for name in operators}
    for dtype in ("f16", "bf16", "f32"):
        x = first_inputs(DTYPES[dtype])
        second = (torch.rand(len(x)) * 0.75 + 0.25) * torch.randn(len(x)).sign()
        # One row, so that prelu has a weight for each element.
        inputs = [x.to(device)[None], second.to(device, x.dtype)]
        for name, function in operators.items():
            count = len(inspect.signature(function).parameters)
            figures[name][dtype] = measure_operator(kiln, name, function, inputs[:count])
    return figures

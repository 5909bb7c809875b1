"""The operators along rows, and a transposed input, in bf16."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import timing
import torch
import torch._functorch.config
import torch.nn.functional as F
import triton_rows

import kiln.torch

Function = Callable[..., torch.Tensor]
# Each input is one of several copies, which together are far larger than L2.
ROTATED_BYTES = 512 << 20


class Case(NamedTuple):
    name: str
    shape: tuple[int, int]
    # Takes the first input, and gives all of them.
    inputs: Callable[[torch.Tensor], tuple[torch.Tensor, ...]]
    kiln: Function
    pytorch: Function
    # Takes a number of warps first.
    triton: Function
    warps: tuple[int, ...] = (4, 8, 16)
    backward: bool = False


def softmax_case(rows: int, length: int) -> Case:
    warps = (2, 4, 8, 16) if length < 8192 else (16, 32)
    return Case(
        "softmax",
        (rows, length),
        lambda x: (x,),
        kiln.torch.softmax,
        lambda x: F.softmax(x, -1),
        triton_rows.softmax,
        warps,
    )


def norm_case(name: str, num_vectors: int) -> Case:
    def through(module: Any) -> Function:
        function = getattr(module, name)
        return lambda x, *vectors: function(x, (4096,), *vectors, eps=1e-5)

    def inputs(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return x, *(torch.randn_like(x[0]) for _ in range(num_vectors))

    return Case(
        name,
        (16384, 4096),
        inputs,
        through(kiln.torch),
        through(F),
        triton_rows.Norm.apply,
        backward=True,
    )


CASES = [
    *(softmax_case(16384, length) for length in (1024, 4096, 4099)),
    *(softmax_case(2048, length) for length in (32768, 50257)),
    Case(
        "cross_entropy",
        (2048, 50257),
        lambda x: (x, torch.randint(x.shape[1], x.shape[:1], device=x.device)),
        kiln.torch.cross_entropy,
        lambda x, target: F.cross_entropy(x, target),
        triton_rows.cross_entropy,
        (4, 8, 16, 32),
    ),
    norm_case("rms_norm", 1),
    norm_case("layer_norm", 2),
    Case(
        "silu(x)·yᵀ",
        (8192, 8192),
        lambda x: (x, torch.randn_like(x)),
        lambda x, y: kiln.torch.silu_mul(x, y.T),
        lambda x, y: F.silu(x) * y.T,
        triton_rows.silu_times_transposed,
    ),
]


def forward_times(contenders: dict[str, Function], case: Case) -> dict[str, float]:
    copies = max(ROTATED_BYTES // (2 * case.shape[0] * case.shape[1]), 2)
    inputs = [
        case.inputs(torch.randn(case.shape, device="cuda", dtype=torch.bfloat16))
        for _ in range(copies)
    ]
    want = case.pytorch(*(x.float() if x.is_floating_point() else x for x in inputs[0]))
    for function in contenders.values():
        torch.testing.assert_close(
            function(*inputs[0]).float(), want, rtol=0.02, atol=0.01 * want.abs().mean().item()
        )

    def launch(function: Function) -> Callable[[int], None]:
        # Keeping the results gives each launch new memory to write.
        results: dict[int, torch.Tensor] = {}
        return lambda index: results.update({index: function(*inputs[index])})

    return timing.microseconds(
        {name: launch(function) for name, function in contenders.items()}, copies
    )


def backward_times(contenders: dict[str, Function], case: Case) -> dict[str, float]:
    inputs = [
        x.requires_grad_()
        for x in case.inputs(torch.randn(case.shape, device="cuda", dtype=torch.bfloat16))
    ]
    grad = torch.randn_like(inputs[0])
    steps = {
        name: functools.partial(
            torch.autograd.grad, function(*inputs), inputs, grad, retain_graph=True
        )
        for name, function in contenders.items()
    }
    for step in steps.values():
        for got, want in zip(step(), steps["eager"](), strict=True):
            torch.testing.assert_close(got, want, rtol=0.02, atol=0.02 * want.abs().mean().item())
    return timing.queued_microseconds(steps)


def measure(build: Path) -> list[dict[str, Any]]:
    torch._functorch.config.donated_buffer = False  # A backward is run many times.
    rows = []
    for case in CASES:
        torch.compiler.reset()
        contenders: dict[str, Function] = {
            "Kiln": case.kiln,
            "eager": case.pytorch,
            "torch.compile": torch.compile(case.pytorch, dynamic=False),
            **{f"Triton {warps}": functools.partial(case.triton, warps) for warps in case.warps},
        }
        for label, times_of in [("", forward_times), (" backward", backward_times)][
            : 1 + case.backward
        ]:
            times = times_of(contenders, case)
            times["Triton"] = min(times.pop(f"Triton {warps}") for warps in case.warps)
            rows.append({"work": case.name + label, "shape": case.shape, "microseconds": times})
    return rows

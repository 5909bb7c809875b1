"""What Kiln costs from Python: host time, a step through autograd, and the import."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import timing
import torch
import triton
import triton_kernels

import kiln.torch

ROUNDS = 31
BLOCK = 1024
Gate = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def wall_microseconds(
    contenders: Mapping[str, Callable[[], object]], count: int, *, wait: bool
) -> dict[str, float]:
    """The median time of a call: until it returns, or with `wait` until the GPU has done it."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for name, call in list(contenders.items()) * ROUNDS:
        call()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        if wait:
            torch.cuda.synchronize()
        samples[name].append((time.perf_counter() - start) * 1e6 / count)
    return {name: statistics.median(times) for name, times in samples.items()}


def host_times() -> dict[str, dict[str, float]]:
    block_style = kiln.torch.load(Path(__file__).parents[2] / "examples/block_kernels.h")
    x = torch.randn(4 * BLOCK, device="cuda", dtype=torch.bfloat16)
    ours, theirs = torch.empty_like(x), torch.empty_like(x)
    n = x.numel()
    launches = {
        "Kiln": lambda: block_style.block_relu[(4,)](x, ours, n, BLOCK),
        "Triton": lambda: triton_kernels.relu[(4,)](x, theirs, n, BLOCK),
    }
    calls = {"Kiln": lambda: kiln.torch.relu(x), "eager": lambda: torch.relu(x)}
    times = {}
    for label, contenders in ("`kernel[grid](…)`", launches), ("`relu(x)`", calls):
        times[f"host time of {label} (µs)"] = wall_microseconds(contenders, 100, wait=False)
        with torch.cuda.stream(torch.cuda.Stream()):
            times[f"{label} on a side stream (µs)"] = wall_microseconds(contenders, 100, wait=False)
    for result in ours, theirs, kiln.torch.relu(x):
        torch.testing.assert_close(result, torch.relu(x))
    return times


def operator_times() -> dict[str, dict[str, float]]:
    """Under torch.compile, the peer is the kernel that Inductor writes in Triton."""
    gate, up = torch.randn(2, 4 * BLOCK, device="cuda", dtype=torch.bfloat16)

    def plain(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(gate) * up

    def with_kiln(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return kiln.torch.silu_mul(gate, up)

    ours, theirs = torch.compile(with_kiln), torch.compile(plain)
    rows: dict[str, dict[str, Callable[[], torch.Tensor]]] = {
        "`torch.ops.kiln.silu_mul`": {
            "Kiln": lambda: torch.ops.kiln.silu_mul(gate, up),
            "eager": lambda: plain(gate, up),
        },
        "`silu_mul` under torch.compile": {
            "Kiln": lambda: ours(gate, up),
            "Triton": lambda: theirs(gate, up),
        },
    }
    for calls in rows.values():
        for call in calls.values():
            torch.testing.assert_close(call(), plain(gate, up))
    return {
        f"host time of {label} (µs)": wall_microseconds(calls, 100, wait=False)
        for label, calls in rows.items()
    }


def in_triton(block: int, num_warps: int) -> Gate:
    class SiluMul(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
            context.save_for_backward(gate, up)
            y, n = torch.empty_like(gate), gate.numel()
            triton_kernels.silu_mul[(triton.cdiv(n, block),)](
                gate, up, y, n, block, num_warps=num_warps
            )
            return y

        @staticmethod
        def backward(context: Any, *grad: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            gate, up = context.saved_tensors
            grad_gate, grad_up, n = torch.empty_like(gate), torch.empty_like(up), gate.numel()
            triton_kernels.silu_mul_backward[(triton.cdiv(n, block),)](
                grad[0].contiguous(), gate, up, grad_gate, grad_up, n, block, num_warps=num_warps
            )
            return grad_gate, grad_up

    return SiluMul.apply


def autograd_times() -> dict[str, dict[str, float]]:
    gate, up, grad = torch.randn(3, 8192, 4096, device="cuda", dtype=torch.bfloat16)
    inputs = (gate.requires_grad_(), up.requires_grad_())
    gates: dict[str, Gate] = {
        "Kiln": kiln.torch.silu_mul,
        "eager": lambda gate, up: torch.nn.functional.silu(gate) * up,
        **{
            f"Triton {block}": in_triton(block, warps)
            for block, warps in [(1024, 4), (2048, 8), (4096, 8)]
        },
    }

    def step(function: Gate) -> Callable[[], Any]:
        return lambda: torch.autograd.grad(function(*inputs), inputs, grad)

    steps = {name: step(function) for name, function in gates.items()}
    for run in steps.values():
        torch.testing.assert_close(run(), steps["eager"](), atol=0.02, rtol=0.02)
    measured = {
        "`silu_mul` forward and backward, GPU time (µs)": timing.queued_microseconds(steps),
        "the same, wall time (µs)": wall_microseconds(steps, 20, wait=True),
    }
    with torch.autograd.set_multithreading_enabled(False):
        on_one_thread = wall_microseconds(steps, 20, wait=True)
    measured["the same, with autograd on the calling thread (µs)"] = on_one_thread
    for times in measured.values():
        times["Triton"] = min(times.pop(name) for name in gates if name.startswith("Triton"))
    return measured


def import_milliseconds() -> float:
    script = (
        "import time, torch; start = time.perf_counter(); import kiln.torch; "
        "print(time.perf_counter() - start)"
    )
    runs = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    return 1000 * statistics.median(runs)


def measure(build: Path) -> dict[str, dict[str, float]]:
    imported = {"`import kiln.torch` after `import torch` (ms)": {"Kiln": import_milliseconds()}}
    return host_times() | operator_times() | autograd_times() | imported

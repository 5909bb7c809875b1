"""The wall time of an f32 AdamW step over lists of tensors, beside PyTorch's fused one."""

import math
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timing
import torch
from report import figure, table

import kiln.torch

_LAYER = [(768,)] * 6 + [(768, 2304), (2304,), (768, 768), (768, 3072), (3072,), (3072, 768)]
MODELS: dict[str, list[tuple[int, ...]]] = {
    "GPT-2": [(50257, 768), (1024, 768), *_LAYER * 12, (768,)],
    "16\N{MULTIPLICATION SIGN}4096 each": [(16, 4096)] * 448,
}
STEPS = 20


def wall_microseconds(step: Callable[[], object]) -> float:
    samples = []
    for _ in range(7):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS):
            step()
        torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) * 1e6 / STEPS)
    return statistics.median(samples)


def measure_model(shapes: list[tuple[int, ...]], speed: float, build: Path) -> dict[str, Any]:
    command = [str(build / "bin/kiln-latency"), "adamw", *(str(math.prod(s)) for s in shapes)]
    from_cpp = float(subprocess.check_output(command))
    weights, gradients = ([torch.randn(s, device="cuda") for s in shapes] for _ in range(2))
    theirs = [weight.clone() for weight in weights]
    for weight, other, gradient in zip(weights, theirs, gradients, strict=True):
        weight.grad = other.grad = gradient
    ours = kiln.torch.optim.AdamW(weights, 1e-3)
    fused = torch.optim.AdamW(theirs, 1e-3, fused=True)
    ours.step()
    fused.step()
    torch.testing.assert_close(weights, theirs)
    graph = timing.capture(lambda _: ours.step(), 1)
    contenders = {
        "Kiln, `step()`": ours.step,
        "Kiln, that in a graph": graph.replay,
        "PyTorch, fused `step()`": fused.step,
    }
    return {
        "tensors": len(shapes),
        # It reads four tensors and writes three.
        "limit": 7 * sum(weight.nbytes for weight in weights) / speed,
        "microseconds": {"Kiln, C++": from_cpp}
        | {name: wall_microseconds(call) for name, call in contenders.items()},
    }


def measure(build: Path) -> dict[str, dict[str, Any]]:
    speed = timing.copy_bytes_per_microsecond()
    return {name: measure_model(shapes, speed, build) for name, shapes in MODELS.items()}


def optimiser_table(rows: dict[str, dict[str, Any]]) -> str:
    contenders = next(iter(rows.values()))["microseconds"]
    return table(
        ["model", "tensors", "limit", *contenders],
        (
            [name, str(row["tensors"]), *map(figure, [row["limit"], *row["microseconds"].values()])]
            for name, row in rows.items()
        ),
    )

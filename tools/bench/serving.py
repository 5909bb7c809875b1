"""What a server pays for never waiting: the time of generic variants, and its slowest call."""

import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import report
import torch
from sweep import drawing, running

import kiln.torch

# No generic variant has been tuned on this seed.
SEED = 2502
COUNT = 90
LEAST_BYTES = 32 << 20
STEPS = 3000


def generic_cases(seed: int = SEED, count: int = COUNT) -> list[dict[str, Any]]:
    """The sweep's large cases, with specialised variants and then with generic ones."""
    rows = running.measure_cases(cases := drawing.draw(seed, count), ())
    large = {
        case: row for case, row in zip(cases, rows, strict=True) if row["bytes"] >= LEAST_BYTES
    }
    os.environ["KILN_SPECIALISE"] = "0"
    try:
        generic = running.measure_cases(list(large), ())
    finally:
        del os.environ["KILN_SPECIALISE"]
    return [
        {
            "case": fixed["case"],
            "trains": case.trains,
            "specialised": fixed["microseconds"]["Kiln"],
            "generic": other["microseconds"]["Kiln"],
            "wrong": other["wrong"],
        }
        for (case, fixed), other in zip(large.items(), generic, strict=True)
    ]


def decode() -> list[float]:
    """The milliseconds of each call after the first step, in a layer whose cache grows."""
    heads, width, hidden = 16, 128, 2048
    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.bfloat16)
    keys, values = torch.randn(2, heads, STEPS, width)
    token, gain, up = torch.randn(1, hidden), torch.randn(hidden), torch.randn(4 * hidden, hidden)
    waits: list[float] = []

    def timed(operator: Callable[..., torch.Tensor], *arguments: object) -> torch.Tensor:
        start = time.perf_counter()
        result = operator(*arguments)
        waits.append((time.perf_counter() - start) * 1e3)
        return result

    gc.disable()
    for length in range(1, STEPS + 1):
        x = timed(kiln.torch.rms_norm, token, (hidden,), gain)
        scores = timed(kiln.torch.matmul, x.view(heads, 1, width), keys[:, :length].mT)
        mixed = timed(kiln.torch.matmul, timed(kiln.torch.softmax, scores), values[:, :length])
        timed(kiln.torch.silu_and_mul, timed(kiln.torch.linear, mixed.view(1, hidden), up))
        torch.cuda.synchronize()
        time.sleep(0.003)  # The rest of a model, so that the compiles overlap with the steps.
        if length == 1:
            waits.clear()
    return waits


def waits_of(in_background: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {
            "KILN_CACHE_DIR": cache,
            "CUDA_CACHE_PATH": cache + "/driver",
            "KILN_COMPILE_IN_BACKGROUND": str(int(in_background)),
        }
        command = [sys.executable, __file__]
        waits = json.loads(subprocess.check_output(command, env=os.environ | environment))
    over = sum(wait > 1 for wait in waits)
    return {
        "calls": len(waits),
        "over": over,
        "median": statistics.median(waits),
        "worst": max(waits),
    }


def measure(build: Path | None = None) -> dict[str, Any]:
    waits = {"waiting": waits_of(False), "in the background": waits_of(True)}
    return {"generic": generic_cases(), "decoding": waits}


def serving_table(measured: dict[str, Any]) -> str:
    def summary(label: str, trains: bool) -> list[str]:
        rows = [row for row in measured["generic"] if row["trains"] == trains]
        ratios = {row["case"]: row["generic"] / row["specialised"] for row in rows}
        worst = max(ratios, key=ratios.__getitem__)
        within = sum(ratio <= 1.5 for ratio in ratios.values())
        mean = statistics.geometric_mean(ratios.values())
        return [label, f"{mean:.2f}", f"{within} of {len(ratios)}", f"{ratios[worst]:.2f}", worst]

    wrong = [row["case"] for row in measured["generic"] if row["wrong"]]
    generic = report.table(
        ["pass", "mean", "within 1.5", "worst", "which"],
        [summary("forward", False), summary("forward and backward", True)],
    )
    decoding = report.table(
        ["compiles", "calls", "over 1 ms", "median, ms", "worst, ms"],
        (
            [
                name,
                str(summary["calls"]),
                str(summary["over"]),
                f"{summary['median']:.3f}",
                f"{summary['worst']:.2f}",
            ]
            for name, summary in measured["decoding"].items()
        ),
    )
    return generic + "".join(f"WRONG: {case}\n" for case in wrong) + "\n" + decoding


if __name__ == "__main__":
    print(json.dumps(decode()))

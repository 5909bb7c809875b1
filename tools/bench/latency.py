"""Start-up, compile and launch latency, each in fresh processes.

Run as a script, it is Triton's counterpart of kiln-latency.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import triton
import triton_kernels
from processes import run_with_caches

N = 4096
PROCESSES = 3


def triton_problem(dtype: torch.dtype) -> list[torch.Tensor]:
    tensors = [torch.full((N,), value, dtype=dtype, device="cuda") for value in (20, 2, 0)]
    torch.cuda.synchronize()
    return tensors


def triton_call_to_result(dtype: torch.dtype, block: int) -> float:
    gate, up, y = triton_problem(dtype)
    start = time.perf_counter()
    triton_kernels.silu_mul[(triton.cdiv(N, block),)](gate, up, y, N, block)
    torch.cuda.synchronize()
    milliseconds = (time.perf_counter() - start) * 1e3
    torch.testing.assert_close(y, torch.full_like(y, 40))
    return milliseconds


def triton_compiles() -> dict[str, Any]:
    return {
        "first_ms": triton_call_to_result(torch.bfloat16, 1024),
        "further_ms": [
            triton_call_to_result(dtype, block)
            for dtype in (torch.float16, torch.float32)
            for block in (512, 1024, 2048)
        ],
    }


def triton_launch_microseconds() -> float:
    gate, up, y = triton_problem(torch.bfloat16)
    samples = []
    for _ in range(101):
        start = time.perf_counter()
        for _ in range(100):
            triton_kernels.silu_mul[(N // 1024,)](gate, up, y, N, 1024)
        samples.append((time.perf_counter() - start) * 1e6 / 100)
        torch.cuda.synchronize()
    return statistics.median(samples)


def cold_and_warm(command: list[str]) -> dict[str, Any]:
    cold, warm = [], []
    for _ in range(PROCESSES):
        with tempfile.TemporaryDirectory() as cache:
            cold.append(run_with_caches(command, cache))
            warm.append(run_with_caches(command, cache))
    return {
        "first_cold_ms": statistics.median(process["first_ms"] for process in cold),
        "new_variant_ms": statistics.median(ms for process in cold for ms in process["further_ms"]),
        "first_warm_ms": statistics.median(process["first_ms"] for process in warm),
        "processes": {"cold": cold, "warm": warm},
    }


def user_build_seconds(build: Path) -> float:
    example = Path(__file__).resolve().parents[2] / "examples/first_kernel.cpp"
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++20", "-O2", f"-I{build}/include", f"-L{build}/lib", "-lkiln"]
        for _ in range(PROCESSES):
            start = time.perf_counter()
            subprocess.run(["g++", example, *flags, "-o", f"{folder}/example"], check=True)
            samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def measure(build: Path) -> dict[str, Any]:
    program = str(build / "bin/kiln-latency")
    with tempfile.TemporaryDirectory() as cache:
        launch = run_with_caches([program, "launch"], cache)
    return {
        "kiln": cold_and_warm([program, "compile"]),
        "triton": cold_and_warm([sys.executable, __file__]),
        "launch": launch | {"triton_us": triton_launch_microseconds()},
        "user_build_s": user_build_seconds(build),
    }


if __name__ == "__main__":
    print(json.dumps(triton_compiles()))

"""Measurements in processes of their own."""

import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any


def run_with_caches(command: list[str], cache: str) -> dict[str, Any]:
    """The JSON that a command prints. Every cache, the driver's own included, is under `cache`."""
    caches = {
        name: f"{cache}/{name}"
        for name in ("KILN_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
    }
    result: dict[str, Any] = json.loads(subprocess.check_output(command, env=os.environ | caches))
    return result


def peak_megabytes(command: list[str], environment: dict[str, str]) -> float:
    """The peak memory of a command, which a small process starts because a child inherits it."""
    script = (
        "import os, sys\n"
        "child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)\n"
        "print(os.wait4(child, 0)[2].ru_maxrss, file=sys.stderr)"
    )
    result = subprocess.run(
        [sys.executable, "-S", "-c", script, *command],
        env=environment,
        capture_output=True,
        check=True,
    )
    return int(result.stderr) * 1024 / 1e6


def milliseconds(command: list[str], environment: dict[str, str], runs: int = 7) -> float:
    samples = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        samples.append((time.perf_counter() - start) * 1e3)
    return statistics.median(samples)

"""What a full cache costs. Run as a script, it needs no GPU and no packages."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import report

COUNTS = (10, 10_000)
RUNS = 7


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


def milliseconds(command: list[str], environment: dict[str, str]) -> float:
    samples = []
    for _ in range(RUNS):
        start = time.perf_counter()
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        samples.append((time.perf_counter() - start) * 1e3)
    return statistics.median(samples)


def measure_with(build: Path, count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"KILN_CACHE_DIR": directory}
        filled = subprocess.check_output(
            [build / "bin/kiln-cache-bench", str(count)], env=environment
        )
        figures: dict[str, float] = json.loads(filled)
        kiln = [str(build / "bin/kiln"), "cache"]
        return figures | {
            "list_ms": milliseconds([*kiln, "list"], environment),
            "list_json_ms": milliseconds([*kiln, "list", "--json"], environment),
            "list_mb": max(
                peak_megabytes([*kiln, "list", *flags], environment) for flags in ([], ["--json"])
            ),
            "path_ms": milliseconds([*kiln, "path"], environment),
        }


def measure(build: Path) -> dict[str, Any]:
    return {str(count): measure_with(build, count) for count in COUNTS}


if __name__ == "__main__":
    print(report.cache_table(measure(Path(sys.argv[1] if len(sys.argv) > 1 else "build/dev"))))

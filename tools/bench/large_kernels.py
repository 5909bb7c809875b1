"""How the time and memory of a compile grow with a kernel's size.

Run as a script, it times the first launch of each kernel in a library.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from processes import milliseconds, peak_megabytes, run_with_caches

import kiln.torch

SIZES = {
    "multiply_adds": (30, 300, 3000),
    "loads": (4, 40, 400),
    "stored_exponentials": (4, 40, 400),
    "sums": (4, 40, 400),
    "tile_elements": (1024, 8192, 65536),
    "sorted_elements": (128, 1024, 8192),
}


def first_launches(library: str) -> dict[str, float]:
    kernels = kiln.torch.load(library)
    x = torch.zeros(1 << 20, device="cuda")

    def launch(kernel: str, size: int) -> float:
        count = [] if kernel == "sorted_elements" else [1024]
        start = time.perf_counter()
        getattr(kernels, kernel)[1](x, *count, size)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3

    launch("loads", 1)  # It loads the compiler.
    return {f"{kernel} {size}": launch(kernel, size) for kernel in SIZES for size in SIZES[kernel]}


def measure(build: Path) -> dict[str, list[dict[str, float]]]:
    program = str(build / "bin/kiln")
    with tempfile.TemporaryDirectory() as directory:
        library = f"{directory}/large_kernels.so"
        source = Path(__file__).with_suffix(".cpp")
        subprocess.run([program, "build", source, "-o", library], check=True)
        launches = run_with_caches([sys.executable, __file__, library], directory)

        def run(kernel: str, size: int) -> dict[str, float]:
            command = [program, "compile", kernel, "--load", library, f"-DSIZE={size}"]
            return {
                "size": size,
                "ms": milliseconds(command, dict(os.environ), runs=3),
                "mb": peak_megabytes(command, dict(os.environ)),
                "first_launch_ms": launches[f"{kernel} {size}"],
            }

        return {kernel: [run(kernel, size) for size in sizes] for kernel, sizes in SIZES.items()}


if __name__ == "__main__":
    print(json.dumps(first_launches(sys.argv[1])))

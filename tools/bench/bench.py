"""Measures Kiln, Triton, PyTorch and a device copy in one run, on one GPU.

Checks every contender's output, prints Markdown tables and writes all figures as JSON. It needs
PyTorch, Triton, Liger, and a build of Kiln with KILN_BUILD_TESTS.
"""

import argparse
import gc
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import accuracy
import cache
import chains.running
import chains.tables
import elementwise
import functions
import large_kernels
import latency
import library
import matmul
import optimiser
import products
import pytorch
import report
import rows
import serving
import sweep.running
import sweep.tables
import torch
import training
import triton
import twins.running
import twins.tables

PARTS: dict[str, tuple[Callable[[Path], Any], Callable[[Any], str]]] = {
    "elementwise": (elementwise.measure, report.elementwise_table),
    "library": (library.measure, report.library_table),
    "functions": (functions.measure, functions.functions_table),
    "optimiser": (optimiser.measure, optimiser.optimiser_table),
    "rows": (rows.measure, report.rows_table),
    "chains": (chains.running.measure, chains.tables.chains_table),
    "sweep": (sweep.running.measure, sweep.tables.sweep_table),
    "twins": (twins.running.measure, twins.tables.twins_table),
    "matmul": (matmul.measure, report.matmul_table),
    "products": (products.measure, report.products_table),
    "accuracy": (accuracy.measure, report.accuracy_table),
    "latency": (latency.measure, report.latency_table),
    "large_kernels": (large_kernels.measure, report.large_kernels_table),
    "pytorch": (pytorch.measure, report.pytorch_table),
    "training": (training.measure, training.training_table),
    "serving": (serving.measure, serving.serving_table),
    "cache": (cache.measure, report.cache_table),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/dev"), help="Kiln's build tree")
    parser.add_argument("--json", type=Path, default=Path("bench.json"), help="where to write")
    parser.add_argument("--only", choices=PARTS, nargs="+", help="the parts to run")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")

    results: dict[str, Any] = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "triton": triton.__version__,
    }
    print(f"{results['gpu']}, PyTorch {results['torch']}, Triton {results['triton']}\n")
    # Nothing is taken from an earlier run, whose tuning may have shared the GPU.
    with tempfile.TemporaryDirectory() as directory:
        os.environ["KILN_CACHE_DIR"] = directory
        for name in arguments.only or PARTS:
            measure, table = PARTS[name]
            results[name] = measure(arguments.build)
            print(table(results[name]), flush=True)
            arguments.json.write_text(json.dumps(results, indent=1) + "\n")
            # The next part's processes need the memory.
            gc.collect()
            torch.cuda.empty_cache()
    twins.running.exit_if_failed(results.get("twins", []))


if __name__ == "__main__":
    main()

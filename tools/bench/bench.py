"""Measures Kiln, Triton, PyTorch and a device copy in one run, on one GPU.

Checks every contender's output, prints Markdown tables and writes all figures as JSON. It needs
PyTorch, Triton, and a build of Kiln with KILN_BUILD_TESTS.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import elementwise
import latency
import report
import torch
import triton

PARTS = ("elementwise", "latency")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/dev"), help="Kiln's build tree")
    parser.add_argument("--json", type=Path, default=Path("bench.json"), help="where to write")
    parser.add_argument("--only", choices=PARTS, help="run one part")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")

    results: dict[str, Any] = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "triton": triton.__version__,
    }
    print(f"{results['gpu']}, PyTorch {results['torch']}, Triton {results['triton']}\n")
    if arguments.only != "latency":
        results["elementwise"] = elementwise.measure(arguments.build)
        print(report.elementwise_table(results["elementwise"]), flush=True)
    if arguments.only != "elementwise":
        results["latency"] = latency.measure(arguments.build)
        print(report.latency_table(results["latency"]))
    arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()

"""Measures some or all of the twins alone. Run it from tools/bench, as `python -m twins`."""

import argparse
import json
from pathlib import Path

import torch
import triton

from twins import running, tables
from twins.catalogue import GROUPS, TWINS
from twins.declaring import KINDS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m twins", description=__doc__)
    parser.add_argument("names", nargs="*", help="twins or groups; by default, all")
    parser.add_argument("--sizes", choices=KINDS, nargs="+", default=KINDS, help="kinds of size")
    parser.add_argument(
        "--build", type=Path, default=Path("../../build/dev"), help="Kiln's build tree or prefix"
    )
    parser.add_argument("--json", type=Path, default=Path("twins.json"), help="where to write")
    arguments = parser.parse_args()
    wanted = set(arguments.names or GROUPS)
    if unknown := wanted - {*TWINS, *GROUPS}:
        parser.error(f"no twin or group is named {', '.join(sorted(unknown))}")
    if not (arguments.build / "bin/kiln").is_file():
        parser.error(f"{arguments.build} has no bin/kiln; give --build")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")

    names = [name for name, twin in TWINS.items() if wanted & {name, twin.group}]
    rows = running.run(arguments.build, names, arguments.sizes)
    results = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "triton": triton.__version__,
        "twins": rows,
    }
    arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print(tables.twins_table(rows, tables.cases_table), flush=True)
    running.exit_if_failed(rows)


if __name__ == "__main__":
    main()

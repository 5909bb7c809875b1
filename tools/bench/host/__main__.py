"""Runs the benchmark of the `cpu` device, and prints every case."""

import argparse
import json
import os
import subprocess
import sys
import tempfile

import torch

from host import cases, llama, running, tables

# No schedule has been tuned on this seed.
SEED = 1414


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m host", description=__doc__)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--operators", nargs="+", help="only these, and no Llama")
    parser.add_argument("--only-eager", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    chosen = [
        case
        for case in cases.draw(arguments.seed)
        if case.operator in (arguments.operators or [case.operator])
    ]
    if not chosen:
        parser.error("the benchmark has none of those operators")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["KILN_CACHE_DIR"] = directory
        rows = running.measure_cases(chosen, compiles=not arguments.only_eager)
        listing = subprocess.check_output([sys.executable, "-m", "kiln", "cache", "list", "--json"])
        print(tables.cases_table(rows), tables.summary_table(rows), sep="\n")
        print(tables.compiles_table(json.loads(listing)), flush=True)
        if not arguments.operators:
            print(llama.table())


if __name__ == "__main__":
    main()

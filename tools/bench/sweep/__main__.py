"""Runs the sweep on another seed, or with fewer peers, and prints every case."""

import argparse
import json
from pathlib import Path

from sweep import running, tables
from sweep.trial import PEERS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m sweep", description=__doc__)
    parser.add_argument("--seed", type=int, default=running.SEED)
    parser.add_argument("--count", type=int, default=running.COUNT)
    parser.add_argument("--peers", choices=PEERS, nargs="+", default=PEERS)
    parser.add_argument("--json", type=Path, default=Path("sweep.json"), help="where to write")
    arguments = parser.parse_args()
    results = running.measure(None, arguments.seed, arguments.count, arguments.peers)
    arguments.json.write_text(json.dumps({"sweep": results}, indent=1) + "\n")
    print(tables.cases_table(results["drawn"]), tables.sweep_table(results), sep="\n")


if __name__ == "__main__":
    main()

"""Draws the sweep from the benchmark's JSON. It needs Matplotlib, and no GPU."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

from sweep.tables import LARGE_BYTES, ratio_of, share_of_limit

COLOUR = "#d1495b"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m sweep.plot", description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    rows = json.loads(arguments.json.read_text())["sweep"]["drawn"]

    figure, (peers, limit) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    peers.semilogy(sorted(map(ratio_of, rows)), ".", color=COLOUR)
    peers.axhline(1, color="#777777")
    peers.set_yticks([0.5, 0.7, 1, 1.5, 2, 3], ["0.5", "0.7", "1", "1.5", "2", "3"])
    peers.minorticks_off()
    peers.set(xlabel="cases, sorted", ylabel="the best peer's time over Kiln's")
    shares = sorted(100 * share_of_limit(row) for row in rows if row["bytes"] >= LARGE_BYTES)
    limit.plot(shares, ".", color=COLOUR)
    limit.axhline(100, color="#777777")
    limit.set(xlabel="large cases, sorted", ylabel="% of a device copy's bandwidth", ylim=(0, None))
    for axes in peers, limit:
        axes.grid(alpha=0.3)
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()

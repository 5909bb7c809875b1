"""The figures as Markdown tables. A ratio is a peer's time over Kiln's."""

import statistics
from typing import Any

import report

from host.cases import GROUPS


def ratios_of(rows: list[dict[str, Any]], peer: str) -> dict[str, float]:
    return {row["case"]: row["microseconds"][peer] / row["microseconds"]["Kiln"] for row in rows}


def peers_of(rows: list[dict[str, Any]]) -> list[str]:
    return [name for name in rows[0]["microseconds"] if name != "Kiln"]


def cases_table(rows: list[dict[str, Any]]) -> str:
    peers = peers_of(rows)
    ratios = [ratios_of(rows, peer) for peer in peers]
    lines = [
        [
            row["case"] + "".join(f" (WRONG: {name})" for name in row["wrong"]),
            report.figure(row["microseconds"]["Kiln"]),
            *(f"{by_case[row['case']]:.2f}" for by_case in ratios),
        ]
        for row in rows
    ]
    return report.table(["case", "Kiln (µs)", *peers], lines)


def summary_table(rows: list[dict[str, Any]]) -> str:
    lines = []
    for group, operators in GROUPS.items():
        chosen = [row for row in rows if row["operator"] in operators]
        for peer in peers_of(rows) if chosen else ():
            ratios = ratios_of(chosen, peer)
            worst = min(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            behind = f"{sum(ratio < 0.8 for ratio in ratios.values())} of {len(ratios)}"
            lines.append([group, peer, f"{mean:.2f}", behind, f"{ratios[worst]:.2f}", worst])
    return report.table(["operators", "peer", "mean", "below 0.8", "worst", "which"], lines)


def compiles_table(entries: list[dict[str, Any]]) -> str:
    """From the output of `kiln cache list --json`."""
    times = {entry["compile_ms"]: entry["kernel"] for entry in entries}
    every = [entry["compile_ms"] for entry in entries]
    line = [str(len(every)), f"{statistics.median(every):.0f}", str(sum(ms >= 100 for ms in every))]
    return report.table(
        ["variants", "median, ms", "100 ms or more", "slowest, ms", "which"],
        [[*line, f"{max(times):.0f}", times[max(times)]]],
    )

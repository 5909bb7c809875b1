"""The chains' table."""

import statistics
from typing import Any

from report import figure, table


def peer_of(row: dict[str, Any]) -> float:
    times: dict[str, float] = row["microseconds"]
    return min(time for name, time in times.items() if name != "Kiln")


def ratio_of(row: dict[str, Any]) -> float:
    kiln_time: float = row["microseconds"]["Kiln"]
    return peer_of(row) / kiln_time


def chains_table(rows: list[dict[str, Any]]) -> str:
    def cells(row: dict[str, Any]) -> list[str]:
        kiln_time = row["microseconds"]["Kiln"]
        return [
            row["chain"] + (" (held out)" if row["is_held_out"] else ""),
            "\N{MULTIPLICATION SIGN}".join(map(str, row["shape"])),
            row["pass"],
            *map(figure, (row["limit"], kiln_time, peer_of(row))),
            f"{row['limit'] / kiln_time:.0%}",
            f"{ratio_of(row):.2f}",
        ]

    header = ["chain", "shape", "pass", "limit", "Kiln", "torch.compile", "of the limit", "ratio"]
    text = table(header, map(cells, rows))
    for label, is_held_out in ("tuned", False), ("held out", True):
        if ratios := [ratio_of(row) for row in rows if row["is_held_out"] == is_held_out]:
            mean = statistics.geometric_mean(ratios)
            text += f"\n- {label}: a geometric mean of {mean:.2f}, and {min(ratios):.2f} at worst"
    calls = [row["first_call_ms"] for row in rows if row["pass"] == "forward"]
    median = statistics.median(calls)
    return text + f"\n- first call: a median of {median:.0f} ms, and {max(calls):.0f} ms at worst\n"

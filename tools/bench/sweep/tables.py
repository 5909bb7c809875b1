"""The sweep's figures."""

import statistics
from typing import Any, TypeAlias

from report import figure, table

Row: TypeAlias = dict[str, Any]
# Below this, the time of a launch hides that of the memory.
LARGE_BYTES = 32 << 20


def best_peer(row: Row) -> tuple[float, str]:
    """A peer counts even if its result is less accurate than Kiln's has to be."""
    return min((time, name) for name, time in row["microseconds"].items() if name != "Kiln")


def ratio_of(row: Row) -> float:
    return float(best_peer(row)[0] / row["microseconds"]["Kiln"])


def share_of_limit(row: Row) -> float:
    return float(row["limit"] / row["microseconds"]["Kiln"])


def cases_table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        time, peer = best_peer(row)
        return [
            row["case"],
            *map(figure, (row["limit"], row["microseconds"]["Kiln"], time)),
            peer,
            f"{share_of_limit(row):.0%}",
            f"{ratio_of(row):.2f}",
        ]

    header = ["case", "limit", "Kiln", "best peer", "which", "of the limit", "ratio"]
    return table(header, map(cells, rows))


def sweep_table(results: dict[str, Any]) -> str:
    rows = sorted(results["drawn"], key=ratio_of)
    ratios = [ratio_of(row) for row in rows]
    shares = [share_of_limit(row) for row in rows if row["bytes"] >= LARGE_BYTES]
    wrong = [row["case"] for row in rows + results["fixed"] if "Kiln" in row["wrong"]]
    lines = [
        f"seed {results['seed']}: a geometric mean of {statistics.geometric_mean(ratios):.2f}",
        f"below 0.9: {sum(ratio < 0.9 for ratio in ratios)} of {len(ratios)} cases",
        f"large cases at 80% of the limit: {sum(s >= 0.8 for s in shares)} of {len(shares)}",
        *(f"KILN IS WRONG in {case}" for case in wrong),
    ]
    summary = "".join(f"- {line}\n" for line in lines)
    return "\n".join([summary, cases_table(rows[:10]), cases_table(results["fixed"])])

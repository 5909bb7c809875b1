"""The twins' figures as Markdown. A ratio above 1 means that Kiln is faster than Triton."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

from report import figure, table

from twins.case import Row
from twins.catalogue import HELD_OUT

TRITON = ("triton", "triton_pdl")
OTHER_SIZES = ("small", "odd", "offset")
MAX_ERROR_CHARACTERS = 300


class Best(NamedTuple):
    microseconds: float
    side: str
    warps: str


def best(row: Row, *sides: str) -> Best | None:
    times = row["microseconds"]
    return min(
        (Best(time, side, warps) for side in sides for warps, time in times.get(side, {}).items()),
        default=None,
    )


def speedup(row: Row, side: str = "kiln") -> float | None:
    kiln, triton = best(row, side), best(row, *TRITON)
    return triton.microseconds / kiln.microseconds if kiln and triton else None


def fast_speedup(row: Row) -> float | None:
    return speedup(row, "kiln_fast")


def default_time(row: Row) -> float | None:
    time: float | None = row["microseconds"].get("kiln", {}).get("default")
    return time


def default_speed(row: Row) -> float | None:
    """The speed at Kiln's default warps, as a share of the speed at its best count."""
    kiln, default = best(row, "kiln"), default_time(row)
    return kiln.microseconds / default if kiln and default else None


def number_cell(value: float | None) -> str:
    return "" if value is None else figure(value)


def best_cell(winner: Best | None) -> str:
    if winner is None:
        return ""
    pdl = ", PDL" if winner.side == "triton_pdl" else ""
    return f"{figure(winner.microseconds)} ({winner.warps}{pdl})"


def cases_table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        return [
            row["twin"] + (" (failed)" if row["errors"] else ""),
            row["size"],
            number_cell(default_time(row)),
            best_cell(best(row, "kiln")),
            best_cell(best(row, *TRITON)),
            number_cell(speedup(row)),
            best_cell(best(row, "kiln_fast")),
            number_cell(fast_speedup(row)),
        ]

    header = ["twin", "size", "Kiln, default warps", "Kiln (warps)", "Triton (warps)"]
    return table([*header, "Triton / Kiln", "FastMath", "Triton / FastMath"], map(cells, rows))


def overview_table(rows: list[Row]) -> str:
    """Gives each twin one line, so `rows` must have all of its sizes."""
    cases = {(row["twin"], row["size"]): row for row in rows}

    def cells(large: Row) -> list[str]:
        times = (best(large, "kiln"), best(large, *TRITON))
        others = (speedup(cases[large["twin"], size]) for size in OTHER_SIZES)
        figures = [time and time.microseconds for time in times]
        figures += [speedup(large), fast_speedup(large), *others]
        return [large["twin"], *map(number_cell, figures)]

    header = ["twin", "Kiln (µs)", "Triton (µs)", "large", "`FastMath`", *OTHER_SIZES]
    return table(header, (cells(row) for row in rows if row["size"] == "large"))


def summary_table(rows: list[Row]) -> str:
    """Cases that failed are left out."""
    passed = [row for row in rows if not row["errors"]]
    large = [row for row in passed if row["size"] == "large"]

    def cells(label: str, chosen: list[Row], ratio: Callable[[Row], float | None]) -> list[str]:
        ratios = {f"{row['twin']}, {row['size']}": r for row in chosen if (r := ratio(row))}
        if not ratios:
            return [label, "0", "", ""]
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        return [label, str(len(ratios)), f"{mean:.3f}", f"{ratios[worst]:.3f} ({worst})"]

    return table(
        ["ratio of times", "cases", "geometric mean", "worst"],
        [
            cells("Triton / Kiln, large", large, speedup),
            cells("Triton / Kiln with FastMath, large", large, fast_speedup),
            cells("Triton / Kiln, all sizes", passed, speedup),
            cells("Kiln's best warps / its default, large", large, default_speed),
            cells("Kiln's best warps / its default, all sizes", passed, default_speed),
        ],
    )


def failures(rows: list[Row]) -> str:
    """The start of each failed case's first error. The JSON has all of them in full."""
    return "".join(
        f"- {row['twin']}, {row['size']}, error 1 of {len(row['errors'])}: "
        f"{' '.join(row['errors'][0].split())[:MAX_ERROR_CHARACTERS]}\n"
        for row in rows
        if row["errors"]
    )


def twins_table(rows: list[Row], details: Callable[[list[Row]], str] = overview_table) -> str:
    sections = {
        "Twins": [row for row in rows if row["group"] != HELD_OUT],
        "Held-out twins": [row for row in rows if row["group"] == HELD_OUT],
    }
    parts = []
    for title, chosen in sections.items():
        if chosen:
            parts += [f"{title} (µs)\n", details(chosen), summary_table(chosen)]
    return "\n".join(filter(None, [*parts, failures(rows)]))

"""The benchmark's figures as Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figure(value: float) -> str:
    return f"{value:.2f}" if value < 100 else f"{value:.1f}"


def elementwise_row(case: dict[str, Any]) -> list[str]:
    times = case["microseconds"]
    best_triton = min(time for name, time in times.items() if name.startswith("triton"))
    columns = [times["kiln"], times["kiln_no_pdl"], best_triton, times["pytorch"], times["copy"]]
    speedup = min(best_triton, times["pytorch"]) / times["kiln"]
    return [case["operator"], case["dtype"], case["size"], *map(figure, columns), f"{speedup:.3f}"]


def elementwise_table(cases: list[dict[str, Any]]) -> str:
    header = [
        "operator",
        "dtype",
        "elements",
        "Kiln",
        "no PDL",
        "Triton",
        "PyTorch",
        "copy",
        "speed-up",
    ]
    return table(header, map(elementwise_row, cases))


def latency_table(latency: dict[str, Any]) -> str:
    kiln, triton, launch = latency["kiln"], latency["triton"], latency["launch"]
    loaded = any(process["compiler_loaded"] for process in kiln["processes"]["warm"])
    warm = f"first kernel, warm cache, compiler {'' if loaded else 'not '}loaded (ms)"
    compiles = {
        "first kernel, empty cache (ms)": "first_cold_ms",
        "a new variant, call to result (ms)": "new_variant_ms",
        warm: "first_warm_ms",
    }
    rows = [[label, figure(kiln[key]), figure(triton[key])] for label, key in compiles.items()]
    rows += [
        [
            "host time of a cached launch (µs)",
            figure(launch["kiln_us"]),
            figure(launch["triton_us"]),
        ],
        ["the same without PDL (µs)", figure(launch["kiln_no_pdl_us"]), ""],
        ["the same with no current context (µs)", figure(launch["kiln_no_context_us"]), ""],
        ["a bare `cuLaunchKernel` (µs)", figure(launch["driver_us"]), ""],
        ["`g++ -O2 examples/first_kernel.cpp` (s)", figure(latency["user_build_s"]), ""],
    ]
    return table(["", "Kiln", "Triton"], rows)


def cache_table(cache: dict[str, Any]) -> str:
    labels = {
        "hit_us": "finding an entry on disk (µs)",
        "write_us": "writing one (µs)",
        "list_ms": "`kiln cache list` (ms)",
        "list_json_ms": "the same with `--json` (ms)",
        "list_mb": "the peak memory of either (MB)",
        "path_ms": "`kiln cache path` (ms)",
    }
    rows = [[label, *(figure(run[key]) for run in cache.values())] for key, label in labels.items()]
    return table(["", *(f"{int(count):,} entries" for count in cache)], rows)

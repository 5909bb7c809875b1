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
    kiln = [times[name] for name in ("kiln", "kiln_no_pdl", "kiln_block")]
    columns = [*kiln, best_triton, times["pytorch"], times["copy"]]
    speedup = min(best_triton, times["pytorch"]) / times["kiln"]
    return [case["operator"], case["dtype"], case["size"], *map(figure, columns), f"{speedup:.3f}"]


def elementwise_table(cases: list[dict[str, Any]]) -> str:
    header = [
        "operator",
        "dtype",
        "elements",
        "Kiln",
        "no PDL",
        "block style",
        "Triton",
        "PyTorch",
        "copy",
        "speed-up",
    ]
    return table(header, map(elementwise_row, cases))


def library_table(passes: list[dict[str, Any]]) -> str:
    rows: dict[str, list[str]] = {}
    for measured in passes:
        times = measured["microseconds"]
        rows.setdefault(measured["operator"], []).extend(
            [
                *(f"{times[name]:.1f}" for name in ("kiln", "eager", "compiled")),
                f"{times['copy'] / times['kiln']:.0%}",
            ]
        )
    peers = ["eager", "compiled", "of copy"]
    return table(
        ["operator", "forward", *peers, "backward", *peers],
        ([label, *row] for label, row in rows.items()),
    )


def accuracy_cell(error: dict[str, Any]) -> str:
    def ulp(value: float) -> str:
        return f"{value:.2f}" if value < 10 else f"{value:.3g}"

    if "pytorch_ulp" in error:
        return f"{ulp(error['ulp'])} / {ulp(error['pytorch_ulp'])}"
    return ulp(error["ulp"]) + (f" ({error['cancel']})" if error["cancel"] else "")


def accuracy_table(operators: dict[str, dict[str, Any]]) -> str:
    header = ["operator", "f16", "gradient", "bf16", "gradient", "f32 / PyTorch", "gradient"]
    rows = (
        [name, *(accuracy_cell(error) for parts in dtypes.values() for error in parts.values())]
        for name, dtypes in operators.items()
    )
    return table(header, rows)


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
        ["`ops::rms_norm`, with its allocation (µs)", figure(launch["kiln_operator_us"]), ""],
        ["a bare `cuLaunchKernel` (µs)", figure(launch["driver_us"]), ""],
        ["`g++ -O2 examples/first_kernel.cpp` (s)", figure(latency["user_build_s"]), ""],
    ]
    return table(["", "Kiln", "Triton"], rows)


def large_kernels_table(kernels: dict[str, list[dict[str, float]]]) -> str:
    def cell(run: dict[str, float]) -> str:
        return "{size}: {ms:.0f} ms, {mb:.0f} MB; {first_launch_ms:.0f} ms".format(**run)

    rows = ([name.replace("_", " "), *map(cell, runs)] for name, runs in kernels.items())
    return table(["a kernel of", "usual", "large", "very large"], rows)


def rows_table(cases: list[dict[str, Any]]) -> str:
    names = ["Kiln", "eager", "torch.compile", "Triton"]

    def row(case: dict[str, Any]) -> list[str]:
        times = [case["microseconds"][name] for name in names]
        shape = "\N{MULTIPLICATION SIGN}".join(map(str, case["shape"]))
        return [case["work"], shape, *map(figure, times), f"{min(times[1:]) / times[0]:.2f}"]

    return table(["work", "shape", *names, "best peer / Kiln"], map(row, cases))


def matmul_table(cases: list[dict[str, Any]]) -> str:
    def row(case: dict[str, Any]) -> list[str]:
        size = "\N{MULTIPLICATION SIGN}".join(map(str, case["size"]))
        tuning = figure(case["first_call_seconds"]["Kiln"])
        return [size, case["dtype"], *map(figure, case["microseconds"].values()), tuning]

    header = ["M, N, K", "dtype", *cases[0]["microseconds"], "Kiln's first call (s)"]
    return table(header, map(row, cases))


def products_table(cases: dict[str, dict[str, float]]) -> str:
    names = ["Kiln", "Triton", "PyTorch"]

    def row(label: str) -> list[str]:
        times = [cases[label][name] for name in names]
        return [label, *map(figure, times), f"{min(times[1:]) / times[0]:.2f}"]

    return table(["work", *names, "best peer / Kiln"], map(row, cases))


def pytorch_table(figures: dict[str, dict[str, float]]) -> str:
    names = ["Kiln", "Triton", "eager"]
    rows = [
        [label, *(figure(times[name]) if name in times else "" for name in names)]
        for label, times in figures.items()
    ]
    return table(["", *names], rows)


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

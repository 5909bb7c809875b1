"""Runs the cases: many processes fill the compilers' disk caches, and then one process measures.

The measuring process is a child too. A fault on the GPU ends a process's use of it, so after an
exception a new process takes the remaining cases.
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import triton

from twins.case import Case, Row, compile_case, describe, measure_case
from twins.catalogue import TWINS, kiln_source
from twins.contenders import library_path
from twins.declaring import KINDS, Size

MAX_WORKERS = 15
CONTEXT = multiprocessing.get_context("spawn")


def build_libraries(build: Path, groups: set[str], libraries: Path) -> dict[str, str]:
    """Builds the groups' sources in parallel, and gives the message of each build that fails."""

    def build_one(group: str) -> subprocess.CompletedProcess[str]:
        command = [str(build / "bin/kiln"), "build", str(kiln_source(group))]
        command += ["-o", str(library_path(libraries, group))]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = dict(zip(groups, pool.map(build_one, groups), strict=True))
    return {group: result.stderr for group, result in results.items() if result.returncode}


def start_gpu() -> None:
    """Does the slow parts of a process's first use of PyTorch and Triton on the GPU."""
    Size("offset").input(16)
    triton.runtime.driver.active.get_current_target()


def compile_from(queue: Any, libraries: Path) -> None:
    start_gpu()
    while (case := queue.get()) is not None:
        with contextlib.suppress(Exception):
            compile_case(case, libraries)
        # After a fault this ends the worker, which leaves the queue to the others.
        torch.cuda.synchronize()


def compiling_order(case: Case) -> tuple[bool, bool]:
    """Maths takes longest, so it goes first. Small cases reuse the variants of large ones."""
    return case.kind == "small", TWINS[case.twin].group != "maths"


def compile_all(build: Path, cases: Sequence[Case], libraries: Path) -> dict[str, str]:
    """Gives the message for each group that does not build."""
    queue = CONTEXT.Queue()
    count = min(len(os.sched_getaffinity(0)), MAX_WORKERS, len(cases))
    workers = [
        CONTEXT.Process(target=compile_from, args=(queue, libraries), daemon=True)
        for _ in range(count)
    ]
    # The workers import PyTorch while the libraries are built.
    for worker in workers:
        worker.start()
    broken = build_libraries(build, {TWINS[case.twin].group for case in cases}, libraries)
    for job in [*sorted(cases, key=compiling_order), *[None] * count]:
        queue.put(job)
    for worker in workers:
        worker.join()
    return broken


def run(build: Path, names: Iterable[str], kinds: Sequence[str]) -> list[Row]:
    names = list(names)
    cases = [Case(name, kind) for kind in kinds for name in names]
    rows = []
    start = time.perf_counter()
    measurer = ProcessPoolExecutor(1, CONTEXT)
    measurer.submit(start_gpu)
    with tempfile.TemporaryDirectory() as directory:
        libraries = Path(directory)
        broken = compile_all(build, cases, libraries)
        print(f"twins: compiled after {time.perf_counter() - start:.0f} s", file=sys.stderr)
        for case in cases:
            if (group := TWINS[case.twin].group) in broken:
                rows.append(case.row(f"{group}.cpp does not build: {broken[group]}"))
                continue
            try:
                rows.append(measurer.submit(measure_case, case, libraries).result())
            except Exception as error:
                rows.append(case.row(describe(error)))
                measurer.shutdown()
                measurer = ProcessPoolExecutor(1, CONTEXT)
        measurer.shutdown()
    print(f"twins: measured after {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return rows


def measure(build: Path) -> list[Row]:
    return run(build, TWINS, KINDS)


def exit_if_failed(rows: Iterable[Row]) -> None:
    if failed := [f"{row['twin']} ({row['size']})" for row in rows if row["errors"]]:
        sys.exit(f"these twins failed: {', '.join(failed)}")

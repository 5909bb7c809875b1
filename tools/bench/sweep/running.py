"""Shares the cases among processes, which compile side by side and then measure in turn."""

import gc
import importlib.util
import multiprocessing
import os
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier, Lock
from typing import Any

import timing
import torch
import torch._dynamo.config
import torch._functorch.config
import torch._inductor.config

from sweep import drawing
from sweep.case import Case
from sweep.trial import PEERS, Trial

# No schedule has been tuned on this seed.
SEED = 5772
COUNT = 150
# Each takes a few GB of the GPU's memory.
MOST_PROCESSES = 12


def work(
    cases: list[Case], peers: Collection[str], compiled: Barrier, turn: Lock
) -> dict[Case, dict[str, Any]]:
    torch._dynamo.config.recompile_limit = len(cases) + 1
    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch._inductor.config.compile_threads = 1
    try:
        trials = []
        for case in cases:
            trials.append(Trial(case, peers))
            torch.cuda.empty_cache()
        torch.cuda.synchronize()
    finally:
        compiled.wait()
    rows = {}
    with turn:
        for trial in trials:
            rows[trial.case] = trial.measure()
            # Each graph has a pool of memory.
            gc.collect(1)
            torch.cuda.empty_cache()
    return rows


def measure_cases(cases: list[Case], peers: Collection[str]) -> list[dict[str, Any]]:
    if "Liger" in peers and importlib.util.find_spec("liger_kernel") is None:
        raise SystemExit("the sweep has Liger as a peer; run: pip install liger-kernel")
    count = min(len(os.sched_getaffinity(0)), MOST_PROCESSES, len(cases))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        compiled, turn = manager.Barrier(count), manager.Lock()
        shares = [pool.submit(work, cases[i::count], peers, compiled, turn) for i in range(count)]
        rows = {case: row for share in shares for case, row in share.result().items()}
    speed = timing.copy_bytes_per_microsecond()
    return [rows[case] | {"limit": rows[case]["bytes"] / speed} for case in cases]


def measure(
    build: Path | None = None, seed: int = SEED, count: int = COUNT, peers: Collection[str] = PEERS
) -> dict[str, Any]:
    rows = measure_cases(drawing.draw(seed, count) + drawing.FIXED, peers)
    return {"seed": seed, "drawn": rows[:count], "fixed": rows[count:]}

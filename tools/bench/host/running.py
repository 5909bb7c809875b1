"""Checks and times the contenders in each case."""

import ctypes
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
import torch._inductor.config
from sweep.case import Case
from sweep.operators import Function
from sweep.trial import agree
from torch import Tensor

from host.cases import operator_of

ROUNDS = 5
ROUND_SECONDS = 0.01
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Otherwise each contender would spend most of a large call on page faults."""
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def step_of(function: Function, inputs: list[Tensor], trains: bool) -> Callable[[], list[Tensor]]:
    """It gives the outputs, and in training the inputs' gradients too."""
    inputs = [x.detach().requires_grad_(trains and x.is_floating_point()) for x in inputs]
    leaves = [x for x in inputs if x.requires_grad]
    grads: list[Tensor] = []

    def step() -> list[Tensor]:
        results = function(*inputs)
        outputs = list(results) if isinstance(results, tuple) else [results]
        if not trains:
            return outputs
        if not grads:
            grads.extend(ramp(y) for y in outputs)
        return [*(y.detach() for y in outputs), *torch.autograd.grad(outputs, leaves, grads)]

    return step


def ramp(like: Tensor) -> Tensor:
    """Small integers, which every dtype has."""
    return (torch.arange(like.numel(), dtype=torch.int32) % 7 + 1).to(like.dtype).view(like.shape)


def compiled(function: Function) -> Function:
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def compile_ahead(case: Case) -> None:
    """Leaves torch.compile's code in its cache on disk."""
    torch._inductor.config.compile_threads = 1
    operator = operator_of(case)
    step_of(compiled(operator.pytorch), operator.inputs(), case.trains)()


def seconds_of(step: Callable[[], object]) -> float:
    start, count = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < ROUND_SECONDS:
        step()
        count += 1
    return spent / count


def measure(case: Case, compiles: bool) -> dict[str, Any]:
    torch.manual_seed(0)
    operator = operator_of(case)
    inputs = operator.inputs()
    functions = {"Kiln": operator.kiln, "eager": operator.pytorch}
    if compiles:
        functions["torch.compile"] = compiled(operator.pytorch)
    steps = {name: step_of(function, inputs, case.trains) for name, function in functions.items()}
    widened = [x.float() if x.is_floating_point() else x for x in inputs]
    want = step_of(operator.pytorch, widened, case.trains)()
    wrong = [name for name, step in steps.items() if not agree(step(), want)]
    del widened, want
    rounds = [{name: seconds_of(step) for name, step in steps.items()} for _ in range(ROUNDS)]
    times = {name: 1e6 * statistics.median(seconds[name] for seconds in rounds) for name in steps}
    return {"case": str(case), "operator": case.operator, "microseconds": times, "wrong": wrong}


def measure_cases(cases: list[Case], compiles: bool) -> list[dict[str, Any]]:
    if compiles:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(len(os.sched_getaffinity(0)), context) as pool:
            list(pool.map(compile_ahead, cases))
    keep_freed_memory()
    return [measure(case, compiles) for case in cases]

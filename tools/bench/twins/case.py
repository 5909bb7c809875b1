"""Checks and times one twin at one kind of size."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import timing
import torch

from twins.catalogue import TWINS
from twins.checking import mismatch
from twins.contenders import Contender, contenders_for
from twins.declaring import Problem, Size, cdiv

ROUNDS = 7
# Launches rotate over sets of buffers that together are several times any L2 cache. Small problems
# reach the limit on sets first, and stay in the cache.
ROTATED_BYTES = 256_000_000
MAX_BUFFER_SETS = 8
LARGE_LAUNCHES = 8
SMALL_LAUNCHES = 128
COMPILING_SCALE = 2**-12

Row = dict[str, Any]


class Case(NamedTuple):
    twin: str
    kind: str

    def row(self, *errors: str) -> Row:
        """A row of the results. Its times are by side, and then by warp count."""
        return {
            "twin": self.twin,
            "group": TWINS[self.twin].group,
            "size": self.kind,
            "microseconds": {},
            "errors": list(errors),
        }


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}"


def compile_case(case: Case, libraries: Path) -> None:
    """Fills the disk caches, by one launch of each contender on a tiny problem."""
    twin = TWINS[case.twin]
    problem = twin.problem(Size(case.kind, COMPILING_SCALE))
    for contender in contenders_for(twin, case.kind, problem, libraries):
        # The measurement meets the same error, and records it.
        with contextlib.suppress(Exception):
            contender.launch(problem)


def check(contenders: list[Contender], problem: Problem, errors: list[str]) -> list[Contender]:
    """Adds what is wrong to `errors`, and gives the contenders that could be launched."""
    initial = [tensor.clone() for tensor in problem.written]
    reference: list[torch.Tensor] = []
    launched = []
    for contender in contenders:
        for tensor, values in zip(problem.written, initial, strict=True):
            tensor.copy_(values)
        try:
            contender.launch(problem)
        except Exception as error:
            errors.append(f"{contender.label}: {describe(error)}")
            continue
        launched.append(contender)
        reference = reference or [tensor.clone() for tensor in problem.written]
        for index, (got, want) in enumerate(zip(problem.written, reference, strict=True)):
            if wrong := mismatch(got, want, fast_math=contender.side == "kiln_fast"):
                errors.append(f"{contender.label}: output {index} {wrong}")
    return launched


def times(
    contenders: list[Contender], problems: list[Problem], min_launches: int
) -> dict[str, dict[str, float]]:
    def rotating(contender: Contender) -> Callable[[int], None]:
        return lambda index: contender.launch(problems[index % len(problems)])

    launches = cdiv(min_launches, len(problems)) * len(problems)
    measured = timing.microseconds({c.label: rotating(c) for c in contenders}, launches, ROUNDS)
    by_side: dict[str, dict[str, float]] = {}
    for contender in contenders:
        by_side.setdefault(contender.side, {})[contender.warps_label] = measured[contender.label]
    return by_side


def measure_case(case: Case, libraries: Path) -> Row:
    """A contender whose results are wrong is timed all the same, and the row has its error."""
    twin, size, row = TWINS[case.twin], Size(case.kind), case.row()
    torch.manual_seed(0)
    first = twin.problem(size)
    contenders = check(contenders_for(twin, case.kind, first, libraries), first, row["errors"])
    sets = min(max(cdiv(ROTATED_BYTES, first.nbytes), 2), MAX_BUFFER_SETS)
    problems = [first, *(twin.problem(size) for _ in range(sets - 1))]
    launches = SMALL_LAUNCHES if case.kind == "small" else LARGE_LAUNCHES
    return row | {"bytes": first.nbytes, "microseconds": times(contenders, problems, launches)}

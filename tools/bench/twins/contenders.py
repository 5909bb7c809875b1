"""The ways to launch a twin."""

import functools
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import kiln.torch
from twins.declaring import Problem, Twin

WARP_COUNTS = (1, 2, 4, 8, 16, 32)
MAX_ELEMENTS_A_THREAD = 128


class Contender(NamedTuple):
    # It is "triton", "triton_pdl", "kiln" or "kiln_fast".
    side: str
    # None stands for Kiln's default.
    warps: int | None
    launch: Callable[[Problem], None]

    @property
    def warps_label(self) -> str:
        return str(self.warps or "default")

    @property
    def label(self) -> str:
        return f"{self.side} at {self.warps_label} warps"


def library_path(libraries: Path, group: str) -> Path:
    return libraries / f"{group}.so"


@functools.cache
def kiln_kernels(libraries: Path, group: str) -> ModuleType:
    return kiln.torch.load(library_path(libraries, group))


def warp_counts(problem: Problem) -> list[int]:
    return [
        warps
        for warps in WARP_COUNTS
        if 1 <= problem.tile_elements / (32 * warps) <= MAX_ELEMENTS_A_THREAD
    ]


def launcher(kernel: Any, **options: object) -> Callable[[Problem], None]:
    def launch(problem: Problem) -> None:
        kernel[problem.grid](*problem.arguments, **problem.constants, **options)

    return launch


def contenders_for(twin: Twin, kind: str, problem: Problem, libraries: Path) -> list[Contender]:
    """Triton's contenders come first, because the first one's results are the reference."""
    counts = warp_counts(problem)
    kiln_names = {"kiln": twin.name}
    if kind == "large":
        kiln_names["kiln_fast"] = f"{twin.name}_fast"
    module = kiln_kernels(libraries, twin.group)
    return [
        Contender(
            side, warps, launcher(twin.triton_kernel, num_warps=warps, PDL=pdl, launch_pdl=pdl)
        )
        for side, pdl in (("triton", False), ("triton_pdl", True))
        for warps in counts
    ] + [
        Contender(side, warps, launcher(getattr(module, name), num_warps=warps))
        for side, name in kiln_names.items()
        for warps in (None, *counts)
    ]

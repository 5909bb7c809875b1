"""Kernel times of the elementwise operators."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import timing
import torch
from bridge import DTYPES, Tensors
from contenders import Contender, all_contenders, run_pytorch

# Inputs and outputs.
OPERATORS = {
    "relu": (1, 1),
    "relu_backward": (2, 1),
    "silu_mul": (2, 1),
    "silu_mul_backward": (3, 2),
}
SIZES = {
    "2^16": 2**16,
    "1023x777": 1023 * 777,
    **{f"2^{power}": 2**power for power in (20, 22, 24, 26)},
    "2^26+1": 2**26 + 1,
    "2^28": 2**28,
}
# Launches rotate over this much memory, several times any L2 cache.
FOOTPRINT = 400 * 2**20
TOLERANCE = {"bf16": 2e-2, "f32": 1e-5}


@dataclass(frozen=True)
class Case:
    operator: str
    dtype: str
    label: str
    inputs: list[tuple[int, ...]]
    outputs: list[tuple[int, ...]]
    offset: int = 0
    # Whether every launch uses the same buffers, so that they stay in the L2 cache.
    cached: bool = False

    @property
    def bytes_moved(self) -> int:
        return int(DTYPES[self.dtype].itemsize) * sum(map(math.prod, self.inputs + self.outputs))


def cases() -> Iterator[Case]:
    for dtype in TOLERANCE:
        for operator, (inputs, outputs) in OPERATORS.items():
            for label, n in SIZES.items():
                yield Case(operator, dtype, label, [(n,)] * inputs, [(n,)] * outputs)
            shape = (2**21,)
            yield Case(
                operator, dtype, "2^21 in L2", [shape] * inputs, [shape] * outputs, cached=True
            )
            shape = (2**26,)
            yield Case(operator, dtype, "2^26 offset 1", [shape] * inputs, [shape] * outputs, 1)
        yield Case("silu_mul_rows", dtype, "8192x2x2880", [(8192, 2 * 2880)], [(8192, 2880)])


def random_sets(case: Case, shapes: list[tuple[int, ...]], count: int) -> list[Tensors]:
    def tensors(shape: tuple[int, ...]) -> list[torch.Tensor]:
        n = math.prod(shape)
        pitch = (n + case.offset + 255) // 256 * 256
        rows = torch.randn(count, pitch, dtype=DTYPES[case.dtype], device="cuda")
        return [row[case.offset : case.offset + n].view(shape) for row in rows]

    return list(zip(*map(tensors, shapes), strict=True))


def check(case: Case, contenders: dict[str, Contender], inputs: Tensors, outputs: Tensors) -> None:
    expected = [torch.empty_like(output, dtype=torch.float64) for output in outputs]
    run_pytorch(case.operator, [tensor.double() for tensor in inputs], expected)
    tolerance = TOLERANCE[case.dtype]
    for name, run in contenders.items():
        for output in outputs:
            output.fill_(math.nan)
        run(case.operator, inputs, outputs)
        for got, want in zip(outputs, expected, strict=True):
            if not torch.allclose(got.double(), want, rtol=tolerance, atol=tolerance):
                raise AssertionError(f"{name} is wrong on {case}")


def measure_case(case: Case, contenders: dict[str, Contender]) -> dict[str, Any]:
    sets = 1 if case.cached else max(2, math.ceil(FOOTPRINT / case.bytes_moved))
    inputs, outputs = random_sets(case, case.inputs, sets), random_sets(case, case.outputs, sets)
    check(case, contenders, inputs[0], outputs[0])

    def launch(run: Contender, index: int) -> None:
        run(case.operator, inputs[index % sets], outputs[index % sets])

    launches: dict[str, Callable[[int], object]] = {
        name: partial(launch, run) for name, run in contenders.items()
    }
    # A copy of the same traffic: half of it read and half written.
    halves = torch.randint(
        256, (sets, 2, case.bytes_moved // 512 * 256), dtype=torch.uint8, device="cuda"
    )
    launches["copy"] = lambda index: halves[index % sets, 0].copy_(halves[index % sets, 1])
    count = sets * max(1, min(8 * FOOTPRINT // (sets * case.bytes_moved), 512 // sets))
    return {
        "operator": case.operator,
        "dtype": case.dtype,
        "size": case.label,
        "bytes": case.bytes_moved,
        "microseconds": timing.microseconds(launches, count),
    }


def measure(build: Path) -> list[dict[str, Any]]:
    contenders = all_contenders(build)
    return [measure_case(case, contenders) for case in cases()]

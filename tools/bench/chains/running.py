"""Checks and times each chain: its forward, and its forward and backward together."""

import functools
import gc
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import timing
import torch

import kiln.torch
from chains import held_out, tuned  # noqa: F401
from chains.chain import CHAINS, Chain, Function

# The inputs are one of several copies, which together are far larger than L2.
ROTATED_BYTES = 400 << 20
Tensors = Sequence[torch.Tensor]


def forward(function: Function, inputs: Tensors) -> list[torch.Tensor]:
    results = function(*inputs)
    return list(results) if isinstance(results, tuple) else [results]


def train(
    chain: Chain, gradients: Tensors, function: Function, inputs: Tensors
) -> list[torch.Tensor]:
    """The outputs and then the gradients."""
    leaves = [
        x.detach().requires_grad_(declared.trains)
        for x, declared in zip(inputs, chain.inputs, strict=True)
    ]
    outputs = forward(function, leaves)
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    return outputs + list(torch.autograd.grad(outputs, wanted, gradients))


def check(got: Tensors, want: Tensors) -> None:
    for actual, expected in zip(got, want, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        is_byte = actual.element_size() == 1
        torch.testing.assert_close(
            actual.float(),
            expected.float(),
            rtol=0.13 if is_byte else 0.02,
            atol=max(0.02 * expected.float().abs().mean().item(), actual.dtype == torch.int8),
        )


def size_of(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def contenders_for(chain: Chain) -> dict[str, Function]:
    torch.compiler.reset()
    formula = getattr(kiln.torch.load(chain.source), chain.name)
    tuning = {"coordinate_descent_tuning": True}
    return {
        "Kiln": functools.partial(formula, dim=chain.dim),
        "torch.compile": torch.compile(chain.pytorch, dynamic=False),
        "torch.compile, tuned": torch.compile(chain.pytorch, dynamic=False, options={**tuning}),
    }


def measure_chain(
    chain: Chain, contenders: dict[str, Function], speed: float
) -> list[dict[str, Any]]:
    first = [declared.make("cuda") for declared in chain.inputs]
    copies = max(ROTATED_BYTES // size_of(first), 2)
    inputs = [first, *([x.clone() for x in first] for _ in range(copies - 1))]
    outputs = forward(chain.pytorch, first)
    passes: dict[str, Callable[[Function, Tensors], list[torch.Tensor]]] = {"forward": forward}
    if chain.trains:
        passes["train"] = functools.partial(train, chain, [torch.randn_like(y) for y in outputs])

    torch.cuda.synchronize()
    start = time.perf_counter()
    forward(contenders["Kiln"], first)
    first_call_ms = (time.perf_counter() - start) * 1e3

    def launch(step: Any, function: Function) -> Callable[[int], None]:
        # Keeping the results gives each launch new memory to write.
        results: dict[int, list[torch.Tensor]] = {}
        return lambda i: results.update({i: [x.detach() for x in step(function, inputs[i])]})

    rows = []
    for label, step in passes.items():
        want = step(chain.pytorch, first)
        for function in contenders.values():
            check(step(function, first), want)
        # A backward reads the inputs again, and a gradient for each output.
        moved = size_of([*first, *want]) + size_of([*first, *outputs]) * (label == "train")
        launches = {name: launch(step, function) for name, function in contenders.items()}
        rows.append(
            {
                "chain": chain.name,
                "is_held_out": chain.source.stem == "held_out",
                "shape": chain.inputs[0].shape,
                "pass": label,
                "limit": moved / speed,
                "microseconds": timing.microseconds(launches, copies),
                "first_call_ms": first_call_ms,
            }
        )
    return rows


def measure(build: Path) -> list[dict[str, Any]]:
    speed = timing.copy_bytes_per_microsecond()
    rows = []
    for chain in CHAINS:
        rows += measure_chain(chain, contenders_for(chain), speed)
        # Each graph has a pool of memory.
        gc.collect()
        torch.cuda.empty_cache()
    return rows

"""Checks and times the contenders in one case."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import timing
import torch
from torch import Tensor

from sweep.case import Case
from sweep.operators import OPERATORS, Function

PEERS = ("eager", "torch.compile", "Liger")
# The inputs are one of several copies, which for a large case are far larger than L2 together.
ROTATED_BYTES = 256 << 20
MOST_COPIES = 16
ROUNDS = 5


def size_of(tensors: list[Tensor]) -> int:
    """A broadcast view counts only the bytes that it has."""
    return sum(min(tensor.nbytes, tensor.untyped_storage().nbytes()) for tensor in tensors)


def agree(got: list[Tensor], want: list[Tensor]) -> bool:
    """A few elements may be far off, where a tie or a rounded input decides a gradient."""

    def is_close(a: Tensor, b: Tensor) -> bool:
        rounded = b.to(a.dtype).to(b.dtype)
        return a.shape == b.shape and bool((a - rounded).norm() <= 0.02 * b.norm())

    return all(is_close(a, b) for a, b in zip(got, want, strict=True))


class Trial:
    def __init__(self, case: Case, peers: Collection[str]) -> None:
        """Compiles each contender. Other processes may be using the GPU."""
        self.case = case
        self.operator = OPERATORS[case.operator](case)
        self.is_shared = True
        self.contenders: dict[str, Function] = {"Kiln": self.operator.kiln}
        if "eager" in peers:
            self.contenders["eager"] = self.operator.pytorch
        if "torch.compile" in peers:
            self.contenders["torch.compile"] = torch.compile(
                self.operator.pytorch, dynamic=False, backend=self.inductor
            )
        if "Liger" in peers and self.operator.liger is not None:
            self.contenders["Liger"] = self.operator.liger
        for name, function in list(self.contenders.items()):
            try:
                if case.operator != "linear" or name != "Kiln":  # Its first call tunes it.
                    self.step(function, *self.tensors())
            except RuntimeError:
                if name != "Liger":
                    raise
                del self.contenders[name]  # It refuses long rows.

    def inductor(self, graph: torch.fx.GraphModule, examples: list[Any]) -> Function:
        """Inductor tunes a kernel in its first run, so that waits until the GPU is not shared."""
        compiled: Any = torch._inductor.compile(graph, examples)
        return lambda *inputs: (graph if self.is_shared else compiled)(*inputs)

    def tensors(self) -> tuple[list[Tensor], list[Tensor]]:
        """The inputs, and the outputs' gradients. Every call gives the same values."""
        torch.manual_seed(0)
        with torch.device("cuda"):
            inputs = self.operator.inputs()
        outputs = self.forward(self.operator.pytorch, inputs) if self.case.trains else []
        return inputs, [torch.randn_like(y) if y.ndim else torch.full_like(y, 64) for y in outputs]

    @staticmethod
    def forward(function: Function, inputs: list[Tensor]) -> list[Tensor]:
        results = function(*inputs)
        return list(results) if isinstance(results, tuple) else [results]

    def step(self, function: Function, inputs: list[Tensor], grads: list[Tensor]) -> list[Tensor]:
        """The outputs, and for a case that trains the inputs' gradients."""
        if not self.case.trains:
            return self.forward(function, inputs)
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        outputs = self.forward(function, leaves)
        gradients = torch.autograd.grad(outputs, [x for x in leaves if x.requires_grad], grads)
        return [*(y.detach() for y in outputs), *gradients]

    def launcher(self, function: Function, copies: int) -> Callable[[int], None]:
        # Each contender has its own tensors, as Liger overwrites some. Keeping the results gives
        # each launch new memory to write.
        tensors = [self.tensors() for _ in range(copies)]
        results: dict[int, list[Tensor]] = {}
        return lambda index: results.update({index: self.step(function, *tensors[index])})

    def measure(self) -> dict[str, Any]:
        """It must have the GPU to itself."""
        self.is_shared = False
        inputs, grads = self.tensors()
        widened = (
            [x.float() if x.element_size() == 2 else x for x in xs] for xs in (inputs, grads)
        )
        want = self.step(self.operator.pytorch, *widened)
        results = {name: self.step(f, *self.tensors()) for name, f in self.contenders.items()}
        # A backward reads the inputs again, and a gradient for each output.
        moved = size_of(inputs + results["Kiln"]) + size_of(inputs + grads) * self.case.trains
        if self.case.trains and self.case.operator in ("sum", "mean"):
            moved -= size_of(inputs)
        wrong = [name for name, got in results.items() if not agree(got, want)]
        del results, want

        copies = min(max(ROTATED_BYTES // size_of(inputs), 2), MOST_COPIES)
        launchers = {name: self.launcher(f, copies) for name, f in self.contenders.items()}
        times = {}
        if self.case.operator == "cross_entropy" and "Liger" in launchers:
            times["Liger"] = timing.kernel_microseconds(
                functools.partial(launchers.pop("Liger"), 0)
            )
        times |= timing.microseconds(launchers, copies, ROUNDS)
        return {"case": str(self.case), "bytes": moved, "microseconds": times, "wrong": wrong}

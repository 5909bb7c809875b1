"""Every operator of the library in bf16, forward and backward, beside PyTorch and torch.compile.

torch.compile takes seconds for each, so several processes compile at once. When all are done, they
take turns on the GPU.
"""

import inspect
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timing
import torch
import torch._dynamo.config
import torch._functorch.config
from bridge import DTYPES, Kiln, Tensors
from torch_operators import BROADCASTING, ELEMENTWISE, Function

SQUARE = (8192, 8192)
BYTES_A_PROCESS = 4 << 30
FP8 = DTYPES["f8e4m3"]
SPLITS: dict[str, Callable[[torch.Tensor], Tensors]] = {
    "halves": lambda x: x.chunk(2, dim=-1),
    "interleaved": lambda x: (x[:, 0::2], x[:, 1::2]),
}
Contenders = dict[str, Callable[[], Tensors]]


@dataclass(frozen=True)
class Case:
    label: str
    formula: str
    function: Function
    shapes: list[tuple[int, ...]]
    # How the formula's two inputs lie in the function's one.
    split: str = ""
    # For a cast, the dtype of its input and its backward, which autograd has not got for fp8.
    dtype: torch.dtype = torch.bfloat16
    backward: Function | None = None

    def views(self, tensors: Tensors) -> Tensors:
        return SPLITS[self.split](tensors[0]) if self.split else tensors


def on_one_tensor(name: str, split: str, shape: tuple[int, int]) -> Case:
    function, parts = ELEMENTWISE[name], SPLITS[split]
    label = f"{name}, {split} of {shape[0]}x{shape[1]}"
    return Case(label, name, lambda x: function(*parts(x)), [shape], split)


def to_fp8(x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return (x / scale).clamp(-448, 448).to(FP8)


def cases() -> Iterator[Case]:
    for name, function in ELEMENTWISE.items():
        yield Case(name, name, function, [SQUARE] * len(inspect.signature(function).parameters))
    for name, function in BROADCASTING.items():
        shapes = [(64, 64, 128, 128), (64,)] if name == "prelu" else [SQUARE, SQUARE[1:]]
        yield Case(name, name, function, shapes)
    yield Case("to_fp8", "to_fp8", to_fp8, [SQUARE, ()], backward=lambda g, s: g.bfloat16() / s)
    yield Case(
        "from_fp8",
        "from_fp8",
        lambda x, scale: x.bfloat16() * scale,
        [SQUARE, ()],
        dtype=FP8,
        backward=lambda g, s: (g * s).clamp(-448, 448).to(FP8),
    )
    for name in ("silu_mul", "gelu_mul", "relu_mul"):
        for split in SPLITS:
            yield on_one_tensor(name, split, (8192, 16384))
    yield on_one_tensor("silu_mul", "halves", (8192, 5760))
    for width in (4096, 4099):
        label = f"bias_gelu, 8192x{width}"
        yield Case(label, "bias_gelu", BROADCASTING["bias_gelu"], [(8192, width), (width,)])


def random(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> torch.Tensor:
    return (
        torch.randn(shape, device=device).to(dtype) if shape else torch.tensor(0.7, device=device)
    )


def contenders_for(
    case: Case, compiled: dict[str, Function], kiln: Kiln, device: str
) -> Iterator[tuple[str, Contenders, Tensors]]:
    """For the forward and the backward: its name, its contenders, and the tensors that it moves."""
    inputs = [random(shape, case.dtype, device) for shape in case.shapes]
    y = torch.zeros_like(case.function(*inputs))

    def run(name: str, given: Tensors, outputs: Tensors, views: Tensors) -> Tensors:
        kiln.run(name, [*given, *case.views(inputs)], views)
        return outputs

    contenders: Contenders = {
        "kiln": lambda: run(case.formula, [], [y], [y]),
        "eager": lambda: [case.function(*inputs)],
        "compiled": lambda: [compiled["forward"](*inputs)],
    }
    leaves = [] if case.backward else [tensor.detach().requires_grad_() for tensor in inputs]
    if leaves:
        # It may write something more for its backward, such as a mask.
        contenders["compiled_for_training"] = lambda: [compiled["forward"](*leaves)]
    yield "forward", contenders, [*inputs, y]

    grad = random(y.shape, y.dtype, device)
    grads = [torch.zeros_like(tensor) for tensor in inputs if tensor.ndim]
    contenders = {"kiln": lambda: run(f"{case.formula}.backward", [grad], grads, case.views(grads))}
    if backward := case.backward:
        contenders["eager"] = lambda: [backward(grad, inputs[1])]
        contenders["compiled"] = lambda: [compiled["backward"](grad, inputs[1])]
        yield "backward", contenders, [grad, *grads]
        return
    eager, fused = case.function(*leaves), compiled["forward"](*leaves)
    contenders["eager"] = lambda: torch.autograd.grad(eager, leaves, grad, retain_graph=True)
    contenders["compiled"] = lambda: torch.autograd.grad(fused, leaves, grad, retain_graph=True)
    yield "backward", contenders, [grad, *inputs, *grads]


def check(case: Case, contenders: Contenders) -> None:
    expected = contenders["eager"]()
    for name in ("kiln", "compiled"):
        for got, want in zip(contenders[name](), expected, strict=True):
            error = (got.float() - want.float()).norm() / want.float().norm()
            if not error < (0.03 if want.dtype == FP8 else 0.015):
                raise AssertionError(f"{name} is off by {error} on {case.label}")


def prepare(case: Case, kiln: Kiln, device: str) -> dict[str, Function]:
    torch._functorch.config.donated_buffer = False  # A backward is run many times.
    torch._dynamo.config.recompile_limit = 64
    functions = {"forward": case.function, "backward": case.backward}
    compiled = {
        name: torch.compile(f, dynamic=False, fullgraph=True) for name, f in functions.items() if f
    }
    for _, contenders, _ in contenders_for(case, compiled, kiln, device):
        check(case, contenders)
    return compiled


def time_pass(contenders: Contenders, tensors: Tensors) -> dict[str, Any]:
    moved = sum(tensor.nbytes for tensor in tensors)
    # A copy of the same traffic: half of it read and half written.
    halves = torch.randint(256, (2, moved // 512 * 256), dtype=torch.uint8, device="cuda")
    source, destination = halves
    calls = {**contenders, "copy": lambda: destination.copy_(source)}
    return {"bytes": moved, "microseconds": timing.queued_microseconds(calls)}


def work(build: Path, share: slice, all_compiled: Any, gpu: Any) -> list[dict[str, Any]]:
    kiln = Kiln(build)
    try:
        prepared = [(case, prepare(case, kiln, "cuda")) for case in list(cases())[share]]
        torch.cuda.empty_cache()
    finally:
        all_compiled.wait()
    with gpu:
        figures = [
            {"operator": case.label, "pass": name, **time_pass(contenders, tensors)}
            for case, compiled in prepared
            for name, contenders, tensors in contenders_for(case, compiled, kiln, "cuda")
        ]
        torch.cuda.empty_cache()
    return figures


def measure(build: Path) -> list[dict[str, Any]]:
    free_bytes, _ = torch.cuda.mem_get_info()
    count = max(min(len(os.sched_getaffinity(0)), free_bytes // BYTES_A_PROCESS, 15), 1)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        shared = manager.Barrier(count), manager.Lock()
        jobs = [pool.submit(work, build, slice(i, None, count), *shared) for i in range(count)]
        figures = [figure for job in jobs for figure in job.result()]
    labels = [case.label for case in cases()]
    return sorted(figures, key=lambda figure: labels.index(figure["operator"]))

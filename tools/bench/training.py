"""A training step of Hugging Face models: as they are, with Liger, and with `kiln.torch.patch`."""

import copy
import gc
import statistics
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch
from report import table

import kiln.torch

BATCH = 4, 2048
LAYERS = 8
ROUNDS = 3
STEPS = 4
_SIZES = "hidden_size intermediate_size num_attention_heads num_key_value_heads head_dim vocab_size"
# Each has the widths of a public model. Only the Llama was tuned on.
MODELS = {
    "Llama": (2048, 8192, 32, 8, 64, 128256),  # Llama 3.2 1B
    "Qwen3": (2048, 6144, 16, 8, 128, 151936),  # Qwen3 1.7B
    "Gemma2": (2304, 9216, 8, 4, 256, 256000),  # Gemma 2 2B
}


def build_model(name: str) -> Any:
    import transformers

    sizes = dict(zip(_SIZES.split(), MODELS[name], strict=True))
    config = getattr(transformers, f"{name}Config")(
        num_hidden_layers=LAYERS, use_cache=False, **sizes
    )
    automatic: Any = transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    with torch.device("cuda"):
        return automatic.from_config(config, dtype=torch.bfloat16).train()


def with_liger(name: str, model: Any, *, fused: bool) -> Callable[[], None]:
    """Liger also changes the modules of transformers. The function that this gives undoes that."""

    import liger_kernel.transformers as liger
    from transformers.loss import loss_utils

    module = sys.modules[type(model).__module__]
    before = dict(vars(module)), torch.nn.functional.cross_entropy
    apply = getattr(liger, f"apply_liger_kernel_to_{name.lower()}")
    apply(model=model, fused_linear_cross_entropy=fused, cross_entropy=not fused)

    def undo() -> None:
        vars(module).update(before[0])
        loss_utils.nn.functional.cross_entropy = before[1]  # type: ignore[attr-defined]

    return undo


def with_ligers_narrow_loss(name: str, model: Any) -> Callable[[], None]:
    """Its fastest setting: its kernel takes the `bf16` logits, which transformers would widen."""
    from liger_kernel.transformers import LigerCrossEntropyLoss

    undo = with_liger(name, model, fused=False)
    loss = LigerCrossEntropyLoss(softcap=getattr(model.config, "final_logit_softcapping", None))
    model.config.final_logit_softcapping = None

    def loss_function(logits: torch.Tensor, labels: torch.Tensor, *rest: Any, **named: Any) -> Any:
        shifted = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=-100)
        return loss(logits.flatten(0, 1), shifted.flatten())

    model.loss_function = loss_function
    return undo


def run_steps(model: Any, ids: torch.Tensor) -> dict[str, Any]:
    def step() -> torch.Tensor:
        model.zero_grad()
        loss: torch.Tensor = model(input_ids=ids, labels=ids).loss
        loss.backward()
        return loss.detach()

    loss = step()
    norm = torch.nn.utils.get_total_norm([p.grad.float().norm() for p in model.parameters()])
    step()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    torch.cuda.synchronize()
    return {
        "milliseconds": (time.perf_counter() - start) * 1000 / STEPS,
        "peak": torch.cuda.max_memory_allocated(),
        "checked": [loss.item(), norm.item()],
        "loss dtype": str(loss.dtype).removeprefix("torch."),
    }


CONTENDERS: dict[str, Callable[[str, Any], object]] = {
    "eager": lambda name, model: None,
    "Liger, unfused loss": lambda name, model: with_liger(name, model, fused=False),
    "Liger, unfused `bf16` loss": with_ligers_narrow_loss,
    "Liger, fused loss": lambda name, model: with_liger(name, model, fused=True),
    "Kiln": lambda name, model: kiln.torch.patch(model),
}


def measure_model(name: str) -> dict[str, dict[str, Any]]:
    """The contenders take turns, as a GPU slows down while it heats up."""
    original = build_model(name)
    ids = torch.randint(original.config.vocab_size, BATCH, device="cuda")
    runs: dict[str, list[dict[str, Any]]] = {contender: [] for contender in CONTENDERS}
    for contender, change in [*CONTENDERS.items()] * ROUNDS:
        gc.collect()
        others = torch.cuda.memory_allocated()
        model = copy.deepcopy(original)
        undo = change(name, model)
        run = run_steps(model, ids)
        runs[contender].append(run | {"peak": run["peak"] - others})
        del model
        if callable(undo):
            undo()
    for repeats in runs.values():
        torch.testing.assert_close(
            repeats[0]["checked"], runs["eager"][0]["checked"], rtol=0.02, atol=0
        )
    return {
        contender: repeats[-1]
        | {"milliseconds": statistics.median(run["milliseconds"] for run in repeats)}
        for contender, repeats in runs.items()
    }


def measure(build: Path, names: Collection[str] = MODELS) -> dict[str, dict[str, dict[str, Any]]]:
    return {name: measure_model(name) for name in names}


def training_table(models: dict[str, dict[str, dict[str, Any]]]) -> str:
    def cell(run: dict[str, Any]) -> str:
        return f"{run['milliseconds']:.1f} ms, {run['peak'] / 2**30:.2f} GiB"

    rows = ([name, *map(cell, runs.values())] for name, runs in models.items())
    return table(["model", *CONTENDERS], rows)

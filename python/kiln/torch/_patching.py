"""`kiln.torch.patch`: finds the modules of a Hugging Face model, and gives them other forwards."""

import copyreg
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from kiln import _arguments
from kiln.torch import _forwards

# The start of the classes' names in `transformers`, and the family's own name.
_FAMILIES = {
    "Llama": "Llama",
    "Mistral": "Mistral",
    "Qwen2": "Qwen2",
    "Qwen3": "Qwen3",
    "Gemma2": "Gemma 2",
    "Gemma3": "Gemma 3",
    "Phi3": "Phi-3",
}
# The ends of those names.
_PARTS = {
    "RMSNorm": "norm",
    "MLP": "activation",
    "Attention": "rotary",
    "ForCausalLM": "loss",
    "ForConditionalGeneration": "loss",
}
_CLASSES = {
    start + end: (family, part)
    for start, family in _FAMILIES.items()
    for end, part in _PARTS.items()
}


@dataclasses.dataclass(frozen=True)
class PatchReport:
    """A `PatchReport` says what `patch` changed in a model. Print it for a summary.

    - `architecture` names the model's family, such as "Llama".
    - `replaced` maps each enabled part, such as "norm", to the names of the patched modules.
    - `skipped` maps the name of each module that could not be patched to the reason.
    """

    architecture: str
    # The names of the modules, by "norm", "activation", "rotary" and "loss".
    replaced: dict[str, list[str]]
    # Why each of the other modules of those kinds was left as it was.
    skipped: dict[str, str]

    def __str__(self) -> str:
        counts = ", ".join(f"{part} in {len(names)}" for part, names in self.replaced.items())
        lines = [f"Kiln replaced these in the modules of a {self.architecture}: {counts}."]
        lines += [
            f"It left {name or 'the model'} alone, as {why}." for name, why in self.skipped.items()
        ]
        return "\n".join(lines)


def _known_base(module: torch.nn.Module) -> type | None:
    for base in type(module).__mro__:
        is_theirs = base.__module__.startswith("transformers.models.")
        if is_theirs and base.__name__ in _CLASSES and "_kiln_base" not in vars(base):
            return base
    return None


@functools.cache
def _patched_class(original: Any, make_forward: Callable[..., Any], *options: Any) -> type:
    """Makes a subclass of the same name, as `transformers` and FSDP find modules by class name."""

    def reduce(module: torch.nn.Module, protocol: int) -> tuple[Any, ...]:
        return _new_module, (original, make_forward, *options), module.__getstate__()

    members = {"forward": make_forward(original.forward, *options), "__reduce_ex__": reduce}
    members |= {
        "__module__": original.__module__,
        "__qualname__": original.__qualname__,
        "_kiln_base": original,
    }
    patched = type(original)(original.__name__, (original,), members)
    return patched  # type: ignore[no-any-return]


def _new_module(*recipe: Any) -> Any:
    return copyreg.__newobj__(_patched_class(*recipe))  # type: ignore[attr-defined]


def _replace(module: Any, base: Any, part: str) -> None:
    """Gives the module Kiln's forward, or raises `Unsupported`."""
    if hasattr(module, "_kiln_base"):
        return
    # Accelerate's hooks wrap the forward, which they keep under this name.
    held = vars(module).get("_old_forward", module.forward)
    if getattr(held, "__func__", None) is not base.forward:
        raise _forwards.Unsupported("its forward is not that of transformers")
    module.__class__ = _patched_class(module.__class__, *_forwards.choose(module, base, part))
    if "_old_forward" in vars(module):
        module._old_forward = type(module).forward.__get__(module)
    elif "forward" in vars(module):
        del module.forward


def patch(
    model: torch.nn.Module,
    *,
    norm: bool = True,
    activation: bool = True,
    rotary: bool = True,
    loss: bool = True,
) -> PatchReport:
    """Makes a Hugging Face model use Kiln's operators, and returns a report of what changed.

    It supports Llama, Mistral, Qwen2, Qwen3, Gemma 2, Gemma 3 and Phi-3, and raises
    `kiln.ArgumentError` for any other model. It changes only this instance, and keeps its
    `state_dict` keys. Each option turns one part on or off:

    - `norm` replaces the RMS norms.
    - `activation` replaces the gated SiLU or GELU of the MLPs.
    - `rotary` replaces the rotary embedding of the queries and the keys.
    - `loss` fuses the last projection with the cross-entropy.

    With `loss`, a model in training mode that is given `labels` returns `logits=None`.
    docs/training.md has the details.

    >>> report = kiln.torch.patch(model, loss=False)
    >>> print(report)
    """
    if not isinstance(model, torch.nn.Module):
        problem = f"takes a torch.nn.Module, not {type(model).__name__}"
        raise _arguments.refusal("patch", "model", problem, is_type=True)
    found = [(name, m, base) for name, m in model.named_modules() if (base := _known_base(m))]
    if not found:
        known = ", ".join(_FAMILIES.values())
        problem = f"is a {type(model).__name__}, but the known architectures are {known}"
        raise _arguments.refusal("patch", "model", problem)

    chosen = {"norm": norm, "activation": activation, "rotary": rotary, "loss": loss}
    parts = [part for part, is_on in chosen.items() if _arguments.boolean("patch", part, is_on)]
    families = dict.fromkeys(_CLASSES[base.__name__][0] for _, _, base in found)
    report = PatchReport(" and ".join(families), {part: [] for part in parts}, {})
    for name, module, base in found:
        if (part := _CLASSES[base.__name__][1]) in parts:
            try:
                _replace(module, base, part)
                report.replaced[part].append(name)
            except _forwards.Unsupported as reason:
                report.skipped[name] = str(reason)
    return report

"""The forwards that `patch` gives to the modules of `transformers`.

Those of the attention and of the whole model change between its versions. So they run as they are,
with Kiln's functions in place of the ones that they call.
"""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch.nn.modules import module as torch_module

from kiln.torch import _wrappers
from kiln.torch._framework import is_checkpointed, is_plain
from kiln.torch._linear_loss import linear_cross_entropy

Function: TypeAlias = Callable[..., Any]
_ops = types.SimpleNamespace(**_wrappers.LIBRARY)
_gradients_and_result = _wrappers.internal_formula("kiln.gated_gradients_and_result")

# By the class of a module's activation: whether it is a GELU, and which.
_ACTIVATIONS = {
    **dict.fromkeys(["SiLU", "SiLUActivation"], (False, "none")),
    **dict.fromkeys(["GELUTanh", "PytorchGELUTanh", "NewGELUActivation"], (True, "tanh")),
    "GELUActivation": (True, "none"),
}


class Unsupported(Exception):
    """Its text says why a module cannot be patched."""


def _is_bare_linear(layer: Any) -> bool:
    """Whether using its weight is the same as calling it. An adapter or a hook forbids that."""
    return (
        type(layer) is torch.nn.Linear
        and "forward" not in layer.__dict__
        and type(layer.weight) in (torch.nn.Parameter, torch.Tensor)
        and not (layer._forward_hooks or layer._forward_pre_hooks)
        and not (layer._backward_hooks or layer._backward_pre_hooks)
        and not torch_module._has_any_global_hook()
    )


def _norm(original: Function, adds_one: bool) -> Function:
    def forward(self: Any, hidden_states: torch.Tensor) -> Any:
        x, weight = hidden_states, self.weight
        if adds_one:
            return _ops.gemma_rms_norm(x, weight, self.eps)
        y = _ops.rms_norm(x, weight.shape, weight, self.variance_epsilon)
        if x.dtype == weight.dtype or torch.is_autocast_enabled(x.device.type):
            return y
        return y.to(torch.promote_types(x.dtype, weight.dtype))

    return forward


def _gated(gate: torch.Tensor, up: torch.Tensor, is_gelu: bool, approximate: str) -> Any:
    return _ops.gelu_mul(gate, up, approximate) if is_gelu else _ops.silu_mul(gate, up)


class _GatedProjection(torch.autograd.Function):
    """It does not save the activation, which the backward's kernel writes again."""

    @staticmethod
    def forward(context: Any, *given: Any) -> torch.Tensor:
        gate, up, weight, context.activation = given
        context.save_for_backward(gate, up, weight)
        return torch.nn.functional.linear(_gated(gate, up, *context.activation), weight)

    @staticmethod
    def backward(context: Any, *arriving: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (grad,), (gate, up, weight) = arriving, context.saved_tensors
        *gradients, result = _gradients_and_result(grad @ weight, gate, up, *context.activation)
        return *gradients, grad.flatten(0, -2).T @ result.flatten(0, -2), None


def _project(layer: Any, gate: torch.Tensor, up: torch.Tensor, activation: tuple[bool, str]) -> Any:
    if (
        torch.is_grad_enabled()
        and is_plain(gate, up)
        and not is_checkpointed()
        and _is_bare_linear(layer)
    ):
        device = gate.device.type
        dtype = (
            torch.get_autocast_dtype(device)
            if torch.is_autocast_enabled(device)
            else layer.weight.dtype
        )
        if (
            layer.weight.requires_grad
            and layer.bias is None
            and gate.dtype == up.dtype == dtype
            and gate.ndim > 1
        ):
            return _GatedProjection.apply(gate, up, layer.weight.to(dtype), activation)  # type: ignore[no-untyped-call]
    return layer(_gated(gate, up, *activation))


def _mlp(original: Function, activation: tuple[bool, str], is_joined: bool) -> Function:
    def forward(self: Any, x: torch.Tensor) -> Any:
        return _project(self.down_proj, self.gate_proj(x), self.up_proj(x), activation)

    def joined(self: Any, hidden_states: torch.Tensor) -> Any:
        both, (is_gelu, approximate) = self.gate_up_proj(hidden_states), activation
        if is_gelu:
            return self.down_proj(_ops.gelu_and_mul(both, "halves", approximate))
        return self.down_proj(_ops.silu_and_mul(both))

    return joined if is_joined else forward


def _rotate(
    q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, unsqueeze_dim: int = 1
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each table holds its values twice. Phi-3's may cover only the start of a head."""
    width = cos.shape[-1]
    tables = [table[..., : width // 2].unsqueeze(unsqueeze_dim) for table in (cos, sin)]

    def rotated(x: torch.Tensor) -> Any:
        if width == x.shape[-1]:
            return _ops.rotary_embedding(x, *tables)
        return torch.cat([_ops.rotary_embedding(x[..., :width], *tables), x[..., width:]], -1)

    return rotated(q), rotated(k)


def _attention(original: Any) -> Function:
    """A copy of the function, and of its decorators, that finds `_rotate` among its globals."""
    scope, cells = original.__globals__, original.__closure__
    if (inner := getattr(original, "__wrapped__", None)) is None:
        scope = scope | {"apply_rotary_pos_emb": _rotate}
        # torch.compile would read the globals from the module of that name.
        del scope["__name__"]
    else:
        patched_cell = types.CellType(_attention(inner))
        cells = tuple(patched_cell if cell.cell_contents is inner else cell for cell in cells)
    copy = types.FunctionType(original.__code__, scope, None, original.__defaults__, cells)
    copy.__kwdefaults__ = original.__kwdefaults__
    return functools.update_wrapper(copy, original)


class _WithKilnLoss:
    """Stands for a model in its own forward. If it fuses the loss, the logits are empty."""

    def __init__(self, model: Any, softcap: float | None) -> None:
        self.kiln_model, self.kiln_softcap = model, softcap
        self.kiln_fuses = model.training and _is_bare_linear(model.lm_head)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.kiln_model, name)

    def lm_head(self, hidden: torch.Tensor) -> Any:
        self.kiln_hidden = hidden
        return hidden.new_empty(0) if self.kiln_fuses else self.kiln_model.lm_head(hidden)

    def loss_function(
        self,
        logits: torch.Tensor,
        labels: torch.Tensor,
        vocab_size: int,
        num_items_in_batch: Any = None,
        ignore_index: int = -100,
        shift_labels: torch.Tensor | None = None,
        **others: Any,
    ) -> Any:
        if shift_labels is None:
            shift_labels = torch.nn.functional.pad(labels[..., 1:], (0, 1), value=ignore_index)
        target = shift_labels.reshape(-1).to(logits.device)
        reduction: Any = "mean" if num_items_in_batch is None else "sum"
        if self.kiln_fuses:
            head, hidden = self.kiln_model.lm_head, self.kiln_hidden.flatten(0, -2)
            options = {
                "ignore_index": ignore_index,
                "reduction": reduction,
                "softcap": self.kiln_softcap,
            }
            loss = linear_cross_entropy(hidden, head.weight, target, head.bias, **options)
        else:
            rows = logits.reshape(-1, vocab_size)
            loss = _ops.cross_entropy(rows, target, ignore_index, reduction, dtype=torch.float32)
        if isinstance(num_items_in_batch, torch.Tensor):
            num_items_in_batch = num_items_in_batch.to(loss.device)
        return loss if num_items_in_batch is None else loss / num_items_in_batch


def _has_usual_loss(model: Any) -> bool:
    return getattr(model.loss_function, "__name__", "") == "ForCausalLMLoss"


def _causal_model(original: Function, caps: bool) -> Function:
    place = [*inspect.signature(original).parameters].index("labels") - 1

    @functools.wraps(original)
    def forward(self: Any, *given: Any, **named: Any) -> Any:
        labels = given[place] if len(given) > place else named.get("labels")
        if labels is None or not _has_usual_loss(self):
            return original(self, *given, **named)
        model = _WithKilnLoss(self, self.config.final_logit_softcapping if caps else None)
        output = original(model, *given, **named)
        if not model.kiln_fuses:
            return output
        if isinstance(output, tuple):
            return output[0], None, *output[2:]
        return type(output)(**{name: value for name, value in output.items() if name != "logits"})

    return forward


def choose(module: Any, base: Any, part: str) -> tuple[Any, ...]:
    """A function that makes the module's forward from its own, and its other arguments."""
    used = inspect.unwrap(base.forward).__code__.co_names
    if part == "norm":
        return _norm, base.__name__.startswith("Gemma")
    if part == "activation":
        is_joined = "gate_up_proj" in used
        name = type(module.activation_fn if is_joined else module.act_fn).__name__
        if name not in _ACTIVATIONS:
            raise Unsupported(f"its activation is {name}")
        return _mlp, _ACTIVATIONS[name], is_joined
    needed = "apply_rotary_pos_emb" if part == "rotary" else "loss_function"
    if needed not in used:
        raise Unsupported(f"in this version of transformers it does not call {needed}")
    if part == "rotary":
        return (_attention,)
    if not _has_usual_loss(module):
        raise Unsupported("it has a loss function of its own")
    return _causal_model, "final_logit_softcapping" in used

"""Makes `torch.nn.Module` layers of operators."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from kiln._catalogue import Operator


def _subclass_of_pytorch(base: Any, function: Callable[..., Any], operator: Operator) -> type:
    """PyTorch's own layer, with its constructor and state, computed by Kiln."""
    names = [*inspect.signature(function).parameters]

    def forward(
        self: torch.nn.Module, input: torch.Tensor, *more: torch.Tensor, **named: torch.Tensor
    ) -> Any:
        held = {name: getattr(self, name) for name in names[1 + len(more) :] if hasattr(self, name)}
        if held.get("dim", 0) is None:  # As PyTorch's softmax layers choose it.
            held["dim"] = 0 if input.dim() in (0, 1, 3) else 1
        return function(input, *more, **named, **held)

    doc = f"This layer is `torch.nn.{base.__name__}`, computed by `kiln.torch.{operator.name}`."
    return type(operator.layer_name, (base,), {"forward": forward, "__doc__": doc})


def _new_layer(function: Callable[..., Any], operator: Operator) -> type:
    """Its constructor takes the arguments that are not tensors."""
    tensors = operator.tensor_names
    whole = inspect.signature(function)
    settings = whole.replace(
        parameters=[
            p
            for p in whole.parameters.values()
            if p.name not in tensors and p.kind != p.KEYWORD_ONLY
        ]
    )
    names = [*settings.parameters]

    def construct(self: torch.nn.Module, /, *arguments: Any, **named: Any) -> None:
        torch.nn.Module.__init__(self)
        bound = settings.bind(*arguments, **named)
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            setattr(self, name, value)

    def forward(self: torch.nn.Module, /, *given: torch.Tensor, **named: torch.Tensor) -> Any:
        if len(given) > len(tensors):
            raise TypeError(f"this layer takes {len(tensors)} tensors, not {len(given)}")
        held = {name: getattr(self, name) for name in names}
        return function(**dict(zip(tensors, given, strict=False)), **named, **held)

    def extra_repr(self: torch.nn.Module) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    listed = ", ".join(f"`{name}`" for name in tensors)
    doc = f"This layer calls `kiln.torch.{operator.name}`. Its `forward` takes {listed}."
    members = {"__init__": construct, "forward": forward, "extra_repr": extra_repr, "__doc__": doc}
    return type(operator.layer_name, (torch.nn.Module,), {**members, "__signature__": settings})


def make_layers(
    operators: Iterable[Operator],
    functions: Mapping[str, Callable[..., Any]],
    *,
    like_pytorch: bool,
) -> dict[str, type]:
    """With `like_pytorch`, a layer derives from PyTorch's own of the same name, if there is one."""
    layers = {}
    for operator in operators:
        function = functions[operator.name]
        base = getattr(torch.nn, operator.layer_name, None) if like_pytorch else None
        layers[operator.layer_name] = (
            _subclass_of_pytorch(base, function, operator)
            if base
            else _new_layer(function, operator)
        )
    return layers

"""What autograd, fake tensors and DTensor need to know of one `torch.ops.kiln` operator."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import torch

from kiln._catalogue import ALL_OUTPUTS, Operator
from kiln._framework import Entry
from kiln.torch._signature import Signature


class Form(abc.ABC):
    """An operator, its in-place form, or one of its backwards.

    A backward's last argument has a bit for each output that is wanted. The others come out empty,
    as a schema has a fixed number of them.
    """

    operator: Operator
    name: str
    signature: Signature
    order: int
    in_place: bool
    overload: Any
    # Whether it is a forward of one tensor that saves its result too, or may save a mask.
    saves_result: bool
    may_have_mask: bool

    @abc.abstractmethod
    def native(
        self, entry: Entry, wanted: int = ALL_OUTPUTS, saves: bool = False
    ) -> Callable[..., Any]:
        """The C++ operator, which takes the signature's arguments. `Binding` explains `saves`."""

    @abc.abstractmethod
    def backward(self) -> "Form":
        """Returns the backward operator, which is defined on first use."""

    @abc.abstractmethod
    def part(self, *suffixes: str) -> "Form":
        """Returns the formula `name.suffix` as an operator, which is defined on first use."""

    @functools.cached_property
    def position_of_dim(self) -> int | None:
        """Returns the position of the argument that names the reduced dimensions, if any."""
        names = [name for name, role in self.operator.roles.items() if role == "dimensions"]
        if not names and not self.operator.is_formula and "dim" in self.operator.names:
            names = ["dim"]
        return self.signature.names.index(names[0]) if names else None

    def autograd_function(
        self, forward: Callable[..., Any], backward: Callable[..., Any], **more: Callable[..., Any]
    ) -> Any:
        """Makes a `torch.autograd.Function` that `grad_fn` and profiles name after the operator.

        Each of the given functions takes this form as its first argument.
        """
        methods: dict[str, Any] = {
            "forward": functools.partial(forward, self),
            # Compiled autograd takes only a plain function.
            "backward": lambda context, *arriving: backward(self, context, *arriving),
            **{name: functools.partial(method, self) for name, method in more.items()},
        }
        function: Any = type(
            f"Kiln{self.operator.layer_name}{'Backward' * self.order}",
            (torch.autograd.Function,),
            {name: staticmethod(method) for name, method in methods.items()},
        )
        # `apply` itself would hand the function over to `torch.func`.
        function.apply_directly = super(torch.autograd.Function, function).apply  # type: ignore[misc]
        return function

    def split(self, arguments: tuple[Any, ...]) -> tuple[tuple[Any, ...], int]:
        """A kernel's arguments as the signature has them, and the outputs that are wanted."""
        if self.order == 0:
            return self.signature.complete(arguments), ALL_OUTPUTS
        return arguments[:-1], arguments[-1]

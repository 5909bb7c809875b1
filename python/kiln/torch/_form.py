"""What autograd, fake tensors and DTensor need to know of one `torch.ops.kiln` operator."""

import abc
from collections.abc import Callable
from typing import Any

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

    @abc.abstractmethod
    def native(
        self, entry: Entry, wanted: int = ALL_OUTPUTS, saves: bool = False
    ) -> Callable[..., Any]:
        """The C++ operator, which takes the signature's arguments. `Binding` explains `saves`."""

    @abc.abstractmethod
    def backward(self) -> "Form":
        """It is defined when it is first asked for."""

    def split(self, arguments: tuple[Any, ...]) -> tuple[tuple[Any, ...], int]:
        """A kernel's arguments as the signature has them, and the outputs that are wanted."""
        if self.order == 0:
            return self.signature.complete(arguments), ALL_OUTPUTS
        return arguments[:-1], arguments[-1]

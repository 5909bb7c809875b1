"""Reads `Operator::subscripts` of <kiln/operator.h>."""

import re
from typing import NamedTuple


class Dimension(NamedTuple):
    # "." for one of size 1.
    letter: str
    multiple: int


class Subscripts(NamedTuple):
    """The dimensions of each tensor parameter, and of each output."""

    inputs: list[list[Dimension]]
    outputs: list[list[Dimension]]


def read(text: str, tensor_kinds: list[str], order: int) -> Subscripts:
    """Takes the operator's own subscripts, and gives those of its backward of that order.

    Each of its parameters that is given a tensor has a kind, "tensor" or "scalar".
    """
    inputs, outputs = (
        [
            [Dimension(letter, int(count or 1)) for count, letter in re.findall(r"(\d*)(\D)", term)]
            for term in side.split(",")
        ]
        for side in text.split("->")
    )
    for position, kind in enumerate(tensor_kinds):
        if kind == "scalar":
            inputs.insert(position, [])
    for _ in range(order):
        inputs, outputs = outputs + inputs, inputs
    return Subscripts(inputs, outputs)

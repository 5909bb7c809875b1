"""`torch.vmap`: one call in which the batch is one more dimension.

The operator's subscripts tell if such a call is right. They must be those of one sample's call, but
for a letter that the batch has to itself and along which the call can be split.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from kiln import _native, _roles
from kiln.torch import _fake
from kiln.torch._form import Form
from kiln.torch._subscripts import Dimension

Terms = list[list[Dimension]]


class _Way(NamedTuple):
    # The batch is the first dimension, or else the last, which serves tensors that lie along
    # dimension 1.
    is_first: bool
    # Whether the tensors that have no batch get one.
    expands: bool


_WAYS = _Way(True, False), _Way(True, True), _Way(False, False)


def _pattern(terms: Terms) -> list[list[tuple[int, int]]]:
    """Subscripts without their choice of letters, and without the dimensions of size 1."""
    numbers: dict[str, int] = {}
    return [
        [(numbers.setdefault(d.letter, len(numbers)), d.multiple) for d in term if d.letter != "."]
        for term in terms
    ]


class _Call:
    def __init__(self, op: Form, size: Any, dims: Sequence[Any], given: tuple[Any, ...]) -> None:
        self.op, self.size = op, size
        arguments, self.wanted = op.split(given)
        pairs = list(itertools.zip_longest(arguments, dims[: len(arguments)]))
        self.arguments = [a if dim is None else a.movedim(dim, 0) for a, dim in pairs]
        self.batched = {position for position, (_, dim) in enumerate(pairs) if dim is not None}
        self.tensors = [p for p in op.signature.tensors if arguments[p] is not None]
        self.outputs = [i for i in range(op.signature.num_outputs) if self.wanted >> i & 1]
        self.sample = [
            _fake.layout_of(a.shape[1:], a.stride()[1:], a.dtype) if p in self.batched else layout
            for p, (a, layout) in enumerate(
                zip(self.arguments, _fake.layouts(arguments), strict=True)
            )
        ]
        self.inputs_of_sample, self.outputs_of_sample = self._terms(self.sample)

    def _terms(self, layouts: Sequence[Any]) -> tuple[Terms, Terms]:
        (inputs, outputs), _ = _fake.plan(self.op, layouts, self.wanted)
        by_position = dict(zip(self.op.signature.tensors, inputs, strict=True))
        return [by_position[p] for p in self.tensors], [outputs[i] for i in self.outputs]

    def _arrange(self, way: _Way) -> tuple[list[Any], set[int]]:
        """Returns the arguments of the batched call, and the positions that have the batch."""
        op, arguments = self.op, list(self.arguments)
        rank = max(len(self.sample[p][0]) for p in self.tensors)
        batched = set(self.tensors) if way.expands else set(self.batched)
        if op.order:  # Each sample has its own gradient, also for a tensor that they share.
            sources = op.signature.tensors[-op.signature.num_outputs :]
            batched |= {sources[output] for output in self.outputs}
        if (position := op.position_of_dim) is not None:
            rank = max(rank, 1)
            arguments[position] = _roles.counted_from_the_end(arguments[position], rank)
        for position in batched:
            tensor = arguments[position]
            if position not in self.batched:
                tensor = tensor.expand(self.size, *tensor.shape)
            padded = tensor[(slice(None), *[None] * (rank + 1 - tensor.ndim))]
            arguments[position] = padded if way.is_first else tensor.movedim(0, -1)
        return arguments, batched

    def _check(self, way: _Way, arguments: list[Any], batched: set[int]) -> Terms | None:
        """Returns the outputs' subscripts without the batch, or None if the call is wrong."""
        place = 0 if way.is_first else -1
        layouts = _fake.layouts(arguments)
        for position in batched:  # A size of 1 would have no letter.
            shape, strides, dtype = layouts[position]
            shape = (2, *shape[1:]) if way.is_first else (*shape[:-1], 2)
            layouts[position] = shape, strides, dtype
        try:
            inputs, outputs = self._terms(layouts)
        except _native.Error:
            return None
        has_batch = [p in batched for p in self.tensors] + [True] * len(outputs)
        letters, rest = set(), []
        for term, has in zip(inputs + outputs, has_batch, strict=True):
            # A tensor that stands for a scalar has no subscripts, and broadcasts.
            if has and term:
                letters.add(term[place])
            rest.append((term[1:] if way.is_first else term[:-1]) if has else term)
        is_right = (
            all(outputs)
            and len(letters) == 1
            and letters.pop().letter.islower()
            and _pattern(rest) == _pattern(self.inputs_of_sample + self.outputs_of_sample)
        )
        return rest[len(inputs) :] if is_right else None

    def _run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        results = self.op.overload(*arguments, *[self.wanted] * bool(self.op.order))
        return list(results) if isinstance(results, tuple) else [results]

    def _samples(self) -> Iterator[list[Any]]:
        for index in range(self.size):
            yield [a[index] if p in self.batched else a for p, a in enumerate(self.arguments)]

    def run(self) -> list[torch.Tensor]:
        """The wanted results have the batch first."""
        for way in _WAYS if self.op.position_of_dim is None else _WAYS[:2]:
            arguments, batched = self._arrange(way)
            if (terms := self._check(way, arguments, batched)) is None:
                continue
            results = self._run(arguments)
            for output, result_term, term in zip(
                self.outputs, terms, self.outputs_of_sample, strict=True
            ):
                result = results[output] if way.is_first else results[output].movedim(-1, 0)
                result = result.squeeze(
                    tuple(1 + i for i, d in enumerate(result_term) if d.letter == ".")
                )
                places = [None if d.letter == "." else slice(None) for d in term]
                results[output] = result[(slice(None), *places)]
            return results
        each = zip(*map(self._run, self._samples()), strict=True)
        return [torch.stack(all) if i in self.outputs else all[0] for i, all in enumerate(each)]


def rule(op: Form, info: Any, dims: Sequence[Any], *given: Any) -> tuple[Any, Any]:
    call = _Call(op, info.batch_size, dims, given)
    results = call.run()
    places = [0 if output in call.outputs else None for output in range(len(results))]
    return (tuple(results), tuple(places)) if len(results) > 1 else (results[0], places[0])

"""An optimiser's parameters in batches, each of which one launch updates."""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from kiln import _arguments
from kiln._lists import TensorList

State = dict[str, Any]


def gradients_of(parameters: Iterable[Any]) -> list[Any]:
    return [*map(operator.attrgetter("grad"), parameters)]


def local(tensor: Any) -> Any:
    """Returns this rank's shard of a DTensor, or any other tensor as it is."""
    return getattr(tensor, "_local_tensor", tensor)


def order_of(tensor: torch.Tensor) -> list[int]:
    """Returns the tensor's dimensions in order of decreasing stride."""
    return sorted(range(tensor.ndim), key=tensor.stride, reverse=True)


def are_same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.permute(order_of(tensor)).is_contiguous()


class Batch:
    """Parameters that have one device, one dtype and one count of steps.

    The lists keep their tables from step to step, but not their tensors.
    """

    def __init__(
        self, parameters: list[Any], states: list[State], names: Sequence[str], is_new: bool
    ) -> None:
        self.parameters, self.states, self.is_new = parameters, states, is_new
        first = local(parameters[0])
        self.device = first.device
        # Each state's `step` is a view of the first. The kernel reads the second.
        self._steps: torch.Tensor | None = None
        self.step: torch.Tensor | None = None
        self._getters = [operator.itemgetter(name) for name in names]
        self._lists: list[TensorList[Any]] = [TensorList() for _ in range(len(names) + 2)]
        self._has_gaps = not _is_dense(first)
        self._are_usual = all(
            local(p) is p and p.is_contiguous() and p.grad.is_contiguous() for p in parameters
        )
        self._orders = [order_of(local(p)) for p in parameters]

    def start_counting(self, count: float) -> None:
        self._steps = torch.full(
            (len(self.states),), count, dtype=torch.float32, device=self.device
        )
        self._views = self._steps.unbind()
        self.step, self._version = self._views[0], self._steps._version
        for state, view in zip(self.states, self._views, strict=True):
            state["step"] = view

    def _count(self, change: int) -> None:
        if self._steps is not None:
            self._version = self._steps.add_(change)._version

    def is_current(self) -> bool:
        """Returns False once the step count of any state has been replaced or modified."""
        if self._steps is None:
            return True
        steps = map(dict.get, self.states, itertools.repeat("step"))
        return self._steps._version == self._version and all(map(operator.is_, steps, self._views))

    def run(self, update: Callable[[list[Any], Any], object], of_group: Sequence[Any] = ()) -> None:
        """`update` takes the weights and their states, which it writes, and the gradients.

        `of_group` may have the gradients of the batch's group. After an error, nothing has changed.
        """
        self._count(1)
        try:
            for tensors, column in zip(self._lists, self._columns(of_group), strict=True):
                tensors.extend(column)
            *written, gradients = (
                [tensors[0] for tensors in self._lists] if self._has_gaps else self._lists
            )
            update(written, gradients)
        except Exception:
            self._count(-1)
            raise
        finally:
            for tensors in self._lists:
                tensors.clear()
        torch._C._increment_version(self.parameters)
        self.is_new = False

    def _columns(self, of_group: Sequence[Any]) -> list[Iterable[Any]]:
        written = [self.parameters, *(map(get, self.states) for get in self._getters)]
        if self._are_usual:
            is_whole = len(of_group) == len(self.parameters)
            return [*written, of_group if is_whole else gradients_of(self.parameters)]
        gradients = self._in_order(map(_placed_gradient, self.parameters))
        return [*map(self._in_order, written), map(torch.Tensor.contiguous, gradients)]

    def _in_order(self, tensors: Iterable[Any]) -> list[torch.Tensor]:
        return [local(x).permute(order) for x, order in zip(tensors, self._orders, strict=True)]


def _placed_gradient(parameter: Any) -> Any:
    gradient = parameter.grad
    if local(gradient) is gradient or gradient.placements == parameter.placements:
        return gradient
    return gradient.redistribute(placements=parameter.placements)


def _check(optimiser: str, parameter: Any, has_state: bool) -> None:
    if parameter.grad.layout != torch.strided or not parameter.is_floating_point():
        kind = (
            "a sparse gradient" if parameter.is_floating_point() else f"the dtype {parameter.dtype}"
        )
        raise _arguments.refusal(
            optimiser, "params", f"has a tensor with {kind}; use torch.optim for it"
        )
    if has_state and parameter.is_cuda and torch.cuda.is_current_stream_capturing():
        raise _arguments.refusal(
            optimiser,
            "params",
            "has state to set up, which a CUDA graph would do again at each replay; "
            "take one step with the same parameters before the capture",
        )


def _laid_out_like(parameter: Any, tensor: torch.Tensor | None) -> torch.Tensor:
    if tensor is None:
        return torch.zeros_like(parameter)
    is_alike = local(tensor).permute(order_of(local(parameter))).is_contiguous()
    return tensor if is_alike else torch.empty_like(parameter, dtype=tensor.dtype).copy_(tensor)


def read_counts(steps: Sequence[Any]) -> list[float]:
    """Reads step counts as floats, and synchronises only once with each GPU."""
    counts = [*map(local, steps)]
    on_gpus: dict[torch.device, list[int]] = {}
    for index, step in enumerate(counts):
        if isinstance(step, torch.Tensor) and step.is_cuda:
            on_gpus.setdefault(step.device, []).append(index)
    for indices in on_gpus.values():
        for index, count in zip(
            indices, torch.stack([counts[i] for i in indices]).tolist(), strict=True
        ):
            counts[index] = count
    return [*map(float, counts)]


def make_batches(
    optimiser: str, parameters: list[Any], all_states: Any, names: Sequence[str], counts_steps: bool
) -> list[Batch]:
    """Groups the parameters into batches, and creates any optimiser state that is missing.

    Reading a step count that is on a GPU synchronises with that GPU.
    """
    for parameter in parameters:
        _check(optimiser, parameter, bool(names))
    states: list[State] = [all_states[parameter] if names else {} for parameter in parameters]
    counts = read_counts([state.get("step", 0) if counts_steps else 0 for state in states])
    members: dict[tuple[Any, ...], list[tuple[Any, State]]] = {}
    for parameter, state, count in zip(parameters, states, counts, strict=True):
        is_new = any(state.get(name) is None for name in names)
        for name in names:
            state[name] = _laid_out_like(parameter, state.get(name))
        shard = local(parameter)
        # A list takes no tensor with gaps, so that is a batch by itself.
        alone = None if _is_dense(shard) else id(parameter)
        dtypes = shard.dtype, parameter.grad.dtype, *(state[name].dtype for name in names)
        key = count, is_new, shard.device, dtypes, alone
        members.setdefault(key, []).append((parameter, state))

    batches = []
    for (count, is_new, *_), pairs in members.items():
        batches.append(Batch([p for p, _ in pairs], [state for _, state in pairs], names, is_new))
        if counts_steps:
            batches[-1].start_counting(count)
    return batches

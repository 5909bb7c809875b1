"""This module holds optimisers that update many parameters in one kernel launch.

A step takes one launch for all the parameters of a group that share a device, a dtype and a step
count. Sparse gradients, complex parameters and `differentiable=True` are not supported.
docs/training.md is the manual.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch._compile import _disable_dynamo

from kiln import _arguments, _catalogue, _lists, _native
from kiln.torch import _batches
from kiln.torch._batches import Batch
from kiln.torch._clipping import clip_grad_norm_
from kiln.torch._framework import PROFILED

__all__ = ["SGD", "AdamW", "Lion", "clip_grad_norm_"]

Group = dict[str, Any]


@functools.cache
def _formula(name: str) -> Callable[..., Any]:
    return _lists.bind(
        next(operator for operator in _catalogue.LIBRARY if operator.name == name), PROFILED
    )


def _launch(name: str, written: list[Any], *rest: Any) -> None:
    _formula(name)(written if len(written) > 1 else written[0], None, *written, *rest)


class _Plan(NamedTuple):
    # For each group: the parameters that have gradients, the names of their states, and batches.
    parameters: list[list[torch.Tensor]]
    names: list[tuple[str, ...]]
    batches: list[list[Batch]]
    states: list[_batches.State]


class _OnLists(torch.optim.Optimizer):
    _counts_steps = False
    _plan: _Plan | None = None

    def _state_names(self, group: Group) -> tuple[str, ...]:
        raise NotImplementedError

    def _update(self, group: Group, batch: Batch, written: list[Any], gradients: Any) -> None:
        raise NotImplementedError

    # `fused=True` makes PyTorch's own optimisers take over the work of a GradScaler.
    @property
    def _step_supports_amp_scaling(self) -> bool:
        return False

    @_step_supports_amp_scaling.setter
    def _step_supports_amp_scaling(self, value: bool) -> None:
        pass

    def add_param_group(self, param_group: Group) -> None:
        """Adds a group of parameters, as `torch.optim.Optimizer.add_param_group` does.

        It raises `kiln.ArgumentError` if the group has `differentiable=True`.
        """
        if (self.defaults | param_group).get("differentiable"):
            problem = "must be False, as Kiln's optimiser steps have no gradient"
            raise _arguments.refusal(type(self).__name__, "differentiable", problem)
        super().add_param_group(param_group)

    @_disable_dynamo
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter that has a gradient.

        If `closure` is given, it is called first with gradients enabled, and its result is
        returned. Take one step before you capture a CUDA graph, so that the optimiser's state
        exists.
        """
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            gradients = [_batches.gradients_of(group["params"]) for group in self.param_groups]
            plan = self._find_plan(gradients)
            for group, batches, group_gradients in zip(
                self.param_groups, plan.batches, gradients, strict=True
            ):
                for batch in batches:
                    self._step(group, batch, group_gradients)
        return loss

    def _step(self, group: Group, batch: Batch, gradients: list[Any]) -> None:
        try:
            batch.run(functools.partial(self._update, group, batch), gradients)
        except (KeyError, AttributeError, _native.ArgumentError):
            # A tensor has changed its layout or is gone. Looking for that at each step is slow.
            self._plan = None
            for fresh in self._make_batches(batch.parameters, self._state_names(group)):
                fresh.run(functools.partial(self._update, group, fresh))

    def _make_batches(self, parameters: list[torch.Tensor], names: tuple[str, ...]) -> list[Batch]:
        return _batches.make_batches(
            type(self).__name__, parameters, self.state, names, self._counts_steps
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._plan = None
        super().__setstate__(state)

    def _find_plan(self, gradients: list[list[Any]]) -> _Plan:
        parameters = [
            [p for p, gradient in zip(group["params"], grads, strict=True) if gradient is not None]
            for group, grads in zip(self.param_groups, gradients, strict=True)
        ]
        names = [*map(self._state_names, self.param_groups)]
        plan = self._plan
        if (
            plan is None
            or plan.names != names
            or not all(map(_batches.are_same, plan.parameters, parameters))
            or not _batches.are_same(plan.states, [*self.state.values()])
            or not all(batch.is_current() for batches in plan.batches for batch in batches)
        ):
            batches = [*map(self._make_batches, parameters, names)]
            plan = self._plan = _Plan(parameters, names, batches, [*self.state.values()])
        return plan

    @staticmethod
    def _rate(group: Group, batch: Batch) -> Any:
        """A tensor on the parameters' device is read there, so a CUDA graph sees it change."""
        rate = group["lr"]
        is_there = isinstance(rate, torch.Tensor) and rate.device == batch.device
        return rate if is_there else float(rate)

    @staticmethod
    def _sign(group: Group) -> float | None:
        return -1.0 if group["maximize"] else None


class AdamW(_OnLists, torch.optim.AdamW):
    """This optimiser is `torch.optim.AdamW` with a fused step.

    It has the same arguments and the same `state_dict`, so checkpoints move between the two.
    `foreach`, `fused` and `capturable` do not affect its step.

    >>> optimiser = kiln.torch.optim.AdamW(model.parameters(), lr=1e-4)
    >>> loss.backward()
    >>> optimiser.step()
    """

    _counts_steps = True

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if group["amsgrad"] else 2]

    def _update(self, group: Group, batch: Batch, written: list[Any], gradients: Any) -> None:
        numbers = map(float, (*group["betas"], group["eps"], group["weight_decay"]))
        name = "adamw_amsgrad" if group["amsgrad"] else "adamw"
        _launch(
            name,
            written,
            gradients,
            batch.step,
            self._rate(group, batch),
            *numbers,
            self._sign(group),
        )

    def state_dict(self) -> dict[str, Any]:
        """Returns the optimiser's state in the format of `torch.optim.AdamW`.

        Each parameter gets a separate `step` tensor, on the device where PyTorch would keep it.
        """
        saved = super().state_dict()
        states = saved["state"]
        counted = [
            (index, group["fused"] or group["capturable"])
            for group in saved["param_groups"]
            for index in group["params"]
            if isinstance(states.get(index, {}).get("step"), torch.Tensor)
        ]
        counts = _batches.read_counts([states[index]["step"] for index, _ in counted])
        for (index, is_on_device), count in zip(counted, counts, strict=True):
            step = states[index]["step"]
            step_copy = (
                step.clone()
                if is_on_device
                else torch.tensor(count, dtype=step.dtype, device="cpu")
            )
            states[index] = states[index] | {"step": step_copy}
        return saved


class SGD(_OnLists, torch.optim.SGD):
    """This optimiser is `torch.optim.SGD` with a fused step.

    It has the same arguments and the same `state_dict`, so checkpoints move between the two.
    `foreach` and `fused` do not affect its step.

    >>> optimiser = kiln.torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    """

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _update(self, group: Group, batch: Batch, written: list[Any], gradients: Any) -> None:
        rate, decay, sign = (
            self._rate(group, batch),
            float(group["weight_decay"]),
            self._sign(group),
        )
        if not group["momentum"]:
            return _launch("sgd", written, gradients, rate, decay, sign)
        # The first gradient becomes the velocity as it is.
        dampening = 0.0 if batch.is_new else float(group["dampening"])
        numbers = float(group["momentum"]), decay, bool(group["nesterov"]), dampening
        return _launch("sgd_momentum", written, gradients, rate, *numbers, sign)


class Lion(_OnLists):
    """This optimiser implements Lion, which moves each weight by the sign of its momentum.

    Chen et al. describe it in "Symbolic Discovery of Optimization Algorithms" (2023).

    - `params` holds the parameters, or dicts that define groups of them.
    - `lr` is the learning rate. As a tensor on the GPU, it can change between CUDA graph replays.
    - `betas` holds the momentum's weight in the update, and then the momentum's decay rate.
    - `weight_decay` is the factor of the decoupled weight decay, as in AdamW.
    - `maximize` makes the optimiser maximise the objective.

    >>> optimiser = kiln.torch.optim.Lion(model.parameters(), lr=1e-4, weight_decay=0.1)
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | torch.Tensor = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        for name, value in ("lr", lr), ("weight_decay", weight_decay):
            if not value >= 0:
                raise ValueError(f"Lion: '{name}' must be 0 or more, but is {value}")
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"Lion: 'betas' must be two numbers in [0, 1), not {betas}")
        defaults = {"lr": lr, "betas": betas, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, defaults)

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg",)

    def _update(self, group: Group, batch: Batch, written: list[Any], gradients: Any) -> None:
        numbers = map(float, (*group["betas"], group["weight_decay"]))
        _launch("lion", written, gradients, self._rate(group, batch), *numbers, self._sign(group))

"""kiln.torch.optim beside torch.optim."""

import copy
import functools

import pytest
import torch

import kiln.torch
from kiln.torch import optim


class PlainLion(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.0):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in filter(lambda p: p.grad is not None, group["params"]):
                mean = self.state[p].setdefault("exp_avg", torch.zeros_like(p))
                direction = p.grad.lerp(mean, group["betas"][0]).sign()
                p -= group["lr"] * (direction + group["weight_decay"] * p)
                mean.lerp_(p.grad, 1 - group["betas"][1])


def pair(name, **options):
    theirs = PlainLion if name == "Lion" else getattr(torch.optim, name)
    return [functools.partial(kind, lr=0.05, **options) for kind in (getattr(optim, name), theirs)]


KINDS = {
    "AdamW": pair("AdamW"),
    "AdamW with options": pair("AdamW", betas=(0.5, 0.7), eps=0.1, amsgrad=True, maximize=True),
    "SGD": pair("SGD", weight_decay=0.1, maximize=True),
    "SGD with dampening": pair("SGD", momentum=0.8, dampening=0.3, weight_decay=0.1),
    "SGD with Nesterov": pair("SGD", momentum=0.8, nesterov=True),
    "Lion": pair("Lion", betas=(0.7, 0.9), weight_decay=0.1),
}


def parameters(device):
    made = [torch.randn(shape, device=device) for shape in [(3, 5), (), (0,), (2100,)]]
    made.append(torch.randn(2, 3, 4, 5, device=device).to(memory_format=torch.channels_last))
    made += [torch.randn(4, 6, device=device)[:, ::2], torch.randn(3, device=device).double()]
    return [torch.nn.Parameter(tensor) for tensor in made]


class Twins:
    def __init__(self, kinds, device):
        self.ours = parameters(device)
        self.theirs = copy.deepcopy(self.ours)
        self.optimisers = [
            kind([{"params": all[:1], "lr": 0.2}, {"params": all[1:]}])
            for kind, all in zip(kinds, (self.ours, self.theirs), strict=True)
        ]

    def step(self, without=()):
        for index, (ours, theirs) in enumerate(zip(self.ours, self.theirs, strict=True)):
            gradient = torch.randn(ours.shape, device=ours.device, dtype=ours.dtype)
            ours.grad, theirs.grad = [None if index in without else gradient.clone() for _ in "ab"]
        for optimiser in self.optimisers:
            optimiser.step()
        torch.testing.assert_close(self.ours, self.theirs)


@pytest.mark.parametrize("name", KINDS)
def test_steps_with_groups_layouts_and_missing_gradients(name, device):
    twins = Twins(KINDS[name], device)
    for without in [(1,), (), (), (3,), (), range(7), ()]:
        twins.step(without)


@pytest.mark.parametrize("name", ["AdamW", "AdamW with options", "SGD with dampening"])
def test_a_checkpoint_moves_either_way(name, device):
    twins = Twins(KINDS[name], device)
    for without in (3,), ():
        twins.step(without)
    ours, theirs = (copy.deepcopy(optimiser.state_dict()) for optimiser in twins.optimisers)
    torch.testing.assert_close(ours["state"], theirs["state"])
    assert ours["param_groups"] == theirs["param_groups"]
    twins.optimisers[0].load_state_dict(theirs)
    twins.optimisers[1].load_state_dict(ours)
    for _ in range(2):
        twins.step()


def test_states_and_parameters_may_be_replaced(device):
    twins = Twins(KINDS["AdamW"], device)
    twins.step()
    for optimiser, all in zip(twins.optimisers, (twins.ours, twins.theirs), strict=True):
        optimiser.state[all[0]]["exp_avg"] = torch.ones_like(all[0])
        all[3].data = all[3].data + 1
    twins.step()
    for optimiser, all in zip(twins.optimisers, (twins.ours, twins.theirs), strict=True):
        del optimiser.state[all[3]]
        optimiser.state[all[1]]["step"] = torch.tensor(40.0)
    twins.step()
    for optimiser, all in zip(twins.optimisers, (twins.ours, twins.theirs), strict=True):
        for tensor in optimiser.state[all[3]].values():
            tensor.zero_()
    twins.step()


@pytest.mark.parametrize("name", ["AdamW", "SGD", "SGD with dampening"])
def test_a_layout_may_change_after_the_first_step(name, device):
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.Conv2d(3, 2, 2)).to(device)
    models, x = (model, copy.deepcopy(model)), torch.randn(1, 2, 4, 4, device=device)
    for ours, kind in zip(models, KINDS[name], strict=True):
        optimiser = kind(ours.parameters())
        for layout in torch.contiguous_format, torch.channels_last, torch.channels_last:
            ours.to(memory_format=layout)(x).sin().sum().backward()
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close(*([*ours.parameters()] for ours in models), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["AdamW", "SGD with Nesterov"])
def test_a_scheduler_compiles_nothing(name, device):
    twins = Twins(KINDS[name], device)
    schedulers = [torch.optim.lr_scheduler.OneCycleLR(o, 0.1, 6) for o in twins.optimisers]
    twins.step()
    before = kiln.stats()
    for _ in range(4):
        for scheduler in schedulers:
            scheduler.step()
        twins.step()
    assert kiln.stats() == before


@pytest.mark.parametrize("fused", [None, True])
def test_a_grad_scaler_unscales_and_skips(fused, device):
    weight = torch.nn.Parameter(torch.ones(4, device=device))
    optimiser = optim.SGD([weight], lr=0.25, fused=fused)
    scaler = torch.amp.GradScaler(device, init_scale=1024)
    for factor in 1.0, float("inf"), 1.0:
        optimiser.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimiser)
        scaler.update()
    assert weight.tolist() == [0.5] * 4
    assert scaler.get_scale() == 512


def test_a_step_is_noticed_by_autograd_and_keeps_no_gradient(device):
    weight = torch.nn.Parameter(torch.ones(4, device=device))
    optimiser = optim.AdamW([weight])
    stale = (weight * weight).sum()
    assert optimiser.step(lambda: weight.sum().backward() or 7) == 7
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()
    gradient = torch.multiprocessing.reductions.StorageWeakRef(weight.grad.untyped_storage())
    optimiser.zero_grad()
    assert gradient.expired()


def test_a_graph_replays_steps_with_a_changing_rate(gpu):
    twins = Twins(KINDS["AdamW"], gpu)
    ours, theirs = twins.optimisers
    for group in ours.param_groups:
        group["lr"] = torch.tensor(group["lr"], device=gpu)
    twins.step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        optim.clip_grad_norm_(twins.ours[:5], 1.0)
        ours.step()
    for rate in 0.3, 0.01, 0.1:
        for mine, other in zip(ours.param_groups, theirs.param_groups, strict=True):
            mine["lr"].fill_(rate)
            other["lr"] = rate
        for mine, other in zip(twins.ours, twins.theirs, strict=True):
            other.grad.copy_(mine.grad.normal_())
        graph.replay()
        torch.nn.utils.clip_grad_norm_(twins.theirs[:5], 1.0)
        theirs.step()
    torch.testing.assert_close(twins.ours, twins.theirs)


def test_a_first_step_cannot_be_captured(gpu):
    weight = torch.nn.Parameter(torch.ones(4, device=gpu))
    weight.grad = torch.ones_like(weight)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        weight.grad.neg_()
        with pytest.raises(kiln.ArgumentError, match="take one step"):
            optim.AdamW([weight]).step()


def test_refusals():
    weight = torch.nn.Parameter(torch.ones(4))
    with pytest.raises(kiln.ArgumentError, match="'differentiable' must be False"):
        optim.AdamW([weight], differentiable=True)
    with pytest.raises(ValueError, match="'betas' must be two numbers"):
        optim.Lion([weight], betas=(0.9, 1))
    weight.grad = torch.ones(4).to_sparse()
    with pytest.raises(kiln.ArgumentError, match="a sparse gradient"):
        optim.SGD([weight]).step()
    assert weight.tolist() == [1] * 4


@pytest.mark.parametrize("count", [0, 5, 7])
@pytest.mark.parametrize("options", [{}, {"norm_type": 1}], ids=str)
def test_clipping(options, count, device):
    ours = parameters(device)[:count]
    theirs = copy.deepcopy(ours)
    for max_norm in 0.5, 1e6:
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        got = optim.clip_grad_norm_(iter(ours), max_norm, **options)
        torch.testing.assert_close(got, torch.nn.utils.clip_grad_norm_(theirs, max_norm, **options))
        torch.testing.assert_close([p.grad for p in ours], [p.grad for p in theirs])

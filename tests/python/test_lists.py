"""Formulas on lists and with `out`, and the optimisers against PyTorch's."""

import copy
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import kiln.torch

SHAPES = [(3, 5), (), (0, 2), (2500,), (7,)]


def drawn(device, dtype=torch.float32):
    return [torch.randn(shape, device=device, dtype=dtype) for shape in SHAPES]


def zeros(tensors):
    return [torch.zeros_like(tensor) for tensor in tensors]


def stepped(optimiser, weights, gradients):
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient.to(weight.dtype)
    optimiser.step()


def test_lists_give_lists(device):
    gates, ups = drawn(device), tuple(drawn(device))
    want = [F.silu(gate) * up for gate, up in zip(gates, ups, strict=True)]
    got = kiln.torch.silu_mul(gates, ups)
    assert isinstance(got, list)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(kiln.torch.silu_mul(gates, 2), [2 * F.silu(g) for g in gates])
    version = gates[0]._version
    assert kiln.torch.silu_mul_(gates, ups) is gates
    assert gates[0]._version > version
    torch.testing.assert_close(gates, want)

    matrices = [torch.randn(2, 3, device=device), torch.randn(5, 1, device=device)]
    torch.testing.assert_close(
        kiln.torch.l2_normalise(matrices, dim=0), [F.normalize(x, dim=0) for x in matrices]
    )


def test_out_takes_single_tensors_too(device):
    x = torch.randn(4, 6, device=device)
    want = F.normalize(x)
    assert kiln.torch.l2_normalise(x, out=x) is x
    torch.testing.assert_close(x, want)


def test_numpy_arrays_come_in_lists():
    arrays = kiln.TensorList([np.array([-1.0, 2.0]), np.full((2, 2), -3.0)])
    assert [y.tolist() for y in kiln.ops.relu(arrays)] == [[0, 2], [[0, 0], [0, 0]]]
    kiln.ops.leaky_relu_(arrays, 0.5)
    assert arrays[0].tolist() == [-0.5, 2]
    assert kiln.ops.global_norm(arrays) == np.sqrt(0.25 + 4 + 9)
    arrays[1].flags.writeable = False
    with pytest.raises(kiln.ArgumentError, match="read-only"):
        kiln.ops.relu_(arrays)


def test_a_tensor_list_keeps_its_table_until_its_tensors_change(device):
    tensors = kiln.TensorList(drawn(device))
    kiln.torch.relu_(tensors)
    table = tensors._kiln_table
    kiln.torch.relu_(tensors)
    assert tensors._kiln_table is table
    tensors[0].data = torch.full((9,), -1.0, device=device)
    tensors.append(torch.full((2,), -2.0, device=device))
    kiln.torch.leaky_relu_(tensors, 0.5)
    assert (tensors[0].tolist(), tensors[-1].tolist()) == ([-0.5] * 9, [-1, -1])
    torch.testing.assert_close(pickle.loads(pickle.dumps(tensors)), tensors)
    tensors[3].untyped_storage().resize_(0)
    with pytest.raises(kiln.ArgumentError, match="no memory"):
        kiln.torch.relu_(tensors)


@pytest.mark.parametrize("make", [list, kiln.TensorList])
def test_a_graph_replays_a_step(make, gpu):
    averages, weights = make(zeros(drawn(gpu))), make(drawn(gpu))
    kiln.torch.moving_average_(averages, weights, 0.5)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kiln.torch.moving_average_(averages, weights, 0.5)
    graph.replay()
    graph.replay()
    torch.testing.assert_close([*averages], [0.875 * weight for weight in weights])


def test_errors_name_the_list_and_the_index():
    x = drawn("cpu")
    cases = [
        (lambda: kiln.torch.silu_mul(x, x[:2]), "'up' has 2 tensors, but 'gate' has 5"),
        (
            lambda: kiln.torch.silu_mul(x, [*x[:4], x[0]]),
            r"tensor 4 of 'up' has the shape \[3, 5\]",
        ),
        (lambda: kiln.torch.relu([x[0], x[0].T]), "'input' .* tensor 1 is not contiguous"),
        (lambda: kiln.torch.relu([x[0], x[0].half()]), "'input' .* tensor 1 .*f16"),
        (lambda: kiln.torch.relu([x[0], None]), "'input' takes an array as item 1 of its list"),
        (lambda: kiln.torch.relu([]), "'input' is empty"),
        (lambda: kiln.torch.relu([x[0].clone().requires_grad_()]), "'input' requires a gradient"),
        (lambda: kiln.torch.relu(x, out=x[0]), "single tensors"),
        (lambda: kiln.torch.relu(x, out=3), "'out' takes tensors"),
        (lambda: kiln.torch.lion(x, x, x, 0.1, out=x), "'out' takes a tuple of 2"),
        (lambda: kiln.torch.softmax(x, 0), "'input' takes no list"),
        (lambda: kiln.torch.dropout(x), "'input' takes no list"),
        (lambda: kiln.torch.layer_norm(x, 5), "'input' takes no list"),
    ]
    for call, message in cases:
        with pytest.raises(kiln.ArgumentError, match=message):
            call()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_adamw(dtype, device):
    weights = drawn(device, dtype)
    theirs = copy.deepcopy(weights)
    optimiser = torch.optim.AdamW(theirs, 0.01, (0.8, 0.9995), 1e-3, 0.1)
    state = weights, zeros(weights), zeros(weights)
    for step in range(1, 6):
        gradients = drawn(device, dtype)
        count = torch.tensor(step, device=device) if step % 2 else step
        kiln.torch.adamw(*state, gradients, count, 0.01, 0.8, 0.9995, 1e-3, 0.1, out=state)
        stepped(optimiser, theirs, gradients)
    tolerance = {"rtol": 0, "atol": 1e-6 if dtype == torch.float32 else 1e-14}
    torch.testing.assert_close(weights, theirs, **tolerance)
    variances = [optimiser.state[weight]["exp_avg_sq"] for weight in theirs]
    torch.testing.assert_close(state[2], variances, **tolerance)


def test_adamw_master_with_clipping(device):
    masters = drawn(device)
    theirs = copy.deepcopy(masters)
    optimiser = torch.optim.AdamW(theirs, 0.01, eps=1e-2)
    weights = [master.bfloat16() for master in masters]
    state = masters, zeros(masters), zeros(masters)
    for step in range(1, 4):
        gradients = drawn(device, torch.bfloat16)
        scale = kiln.torch.clipping_scale(kiln.torch.global_norm(gradients), 1.0)
        kiln.torch.adamw_master(
            *state, gradients, step, 0.01, eps=1e-2, grad_scale=scale, out=(*state, weights)
        )
        for weight, gradient in zip(theirs, gradients, strict=True):
            weight.grad = gradient.float()
        torch.nn.utils.clip_grad_norm_(theirs, 1.0)
        optimiser.step()
    torch.testing.assert_close(masters, theirs, rtol=0, atol=1e-6)
    torch.testing.assert_close(weights, [m.bfloat16() for m in masters], rtol=0, atol=0)


def test_adamw_stochastic_keeps_steps_that_rounding_would_lose(device):
    def mean_after_40_steps(update, *seed):
        weights = [torch.full((4000,), 1.5, device=device, dtype=torch.bfloat16) for _ in range(2)]
        state = weights, zeros(weights), zeros(weights)
        gradients = [torch.ones_like(weight) for weight in weights]
        for step in range(1, 41):
            update(*state, gradients, step, 1e-3, *seed, weight_decay=0, out=state)
        return torch.cat(weights).cpu().float().mean().item(), torch.equal(*weights)

    assert mean_after_40_steps(kiln.torch.adamw) == (1.5, True)
    assert mean_after_40_steps(kiln.torch.adamw_stochastic, 3) == (
        pytest.approx(1.46, abs=1e-3),
        False,
    )


@pytest.mark.parametrize("nesterov", [False, True])
def test_sgd_momentum(nesterov, device):
    weights = drawn(device)
    theirs = copy.deepcopy(weights)
    optimiser = torch.optim.SGD(theirs, 0.1, 0.8, weight_decay=0.05, nesterov=nesterov)
    state = weights, zeros(weights)
    for _ in range(4):
        gradients = drawn(device)
        kiln.torch.sgd_momentum(*state, gradients, 0.1, 0.8, 0.05, nesterov, out=state)
        stepped(optimiser, theirs, gradients)
    torch.testing.assert_close(weights, theirs)


def test_lion_and_moving_average(device):
    weights, means, gradients = drawn(device), drawn(device), drawn(device)
    got = kiln.torch.lion(weights, means, gradients, 0.1, weight_decay=0.5)
    averages = kiln.torch.moving_average(means, weights, 0.75)
    for i, (weight, mean, gradient) in enumerate(zip(weights, means, gradients, strict=True)):
        torch.testing.assert_close(got[0][i], 0.95 * weight - 0.1 * mean.lerp(gradient, 0.1).sign())
        torch.testing.assert_close(got[1][i], mean.lerp(gradient, 0.01))
        torch.testing.assert_close(averages[i], mean.lerp(weight, 0.25))


def test_clipping(device):
    gradients, weights = drawn(device), drawn(device)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient.clone()
    norm = kiln.torch.clip_by_global_norm_(gradients, 2)
    torch.testing.assert_close(norm, torch.nn.utils.clip_grad_norm_(weights, 2))
    torch.testing.assert_close(gradients, [weight.grad for weight in weights])

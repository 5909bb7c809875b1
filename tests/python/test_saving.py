"""What an operator saves for its backward."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import kiln.torch

K = kiln.torch
WEIGHT = torch.linspace(-1, 1, 64).view(8, 8)


def saved_by(function, *arguments):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        result = function(*arguments)
    return result, [tensor for tensor in saved if tensor.numel()]


def rotate(x):
    cos, sin = WEIGHT[0].to(x).chunk(2)
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


RESIDUALS = {
    **{
        name: (getattr(K, name), getattr(torch, name))
        for name in ["relu", "exp", "sigmoid", "tanh"]
    },
    "softmax": (K.softmax, lambda x: x.softmax(-1)),
    "log_softmax": (lambda x: K.log_softmax(x, 0), lambda x: x.log_softmax(0)),
    "mean": (lambda x: K.mean(x, 1, True), lambda x: x.mean(1, True)),
    "sum": (lambda x: K.sum(x, 0), lambda x: x.sum(0)),
    "dropout": (
        lambda x: K.dropout(x, 0.5, seed=3),
        lambda x: x * K.dropout(torch.ones_like(x), 0.5, seed=3),
    ),
    "frozen linear": (lambda x: K.linear(x, WEIGHT.to(x)), lambda x: F.linear(x, WEIGHT.to(x))),
    "rotary": (lambda x: K.rotary_embedding(x, *WEIGHT[0].to(x).chunk(2)), rotate),
    "constant gate": (
        lambda x: K.silu_mul(WEIGHT[0].to(x), x),
        lambda x: F.silu(WEIGHT[0].to(x)) * x,
    ),
}


def residual_gradient(function, x, wrap=lambda f: f):
    def block(x):
        h = x * 2
        h += function(h)
        return h.sin().sum()

    return torch.autograd.grad(wrap(block)(x), x)


@pytest.mark.parametrize("name", RESIDUALS)
def test_a_residual_in_place_trains_as_in_pytorch(name, device):
    x = torch.randn(3, 8, device=device, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(*(residual_gradient(f, x) for f in RESIDUALS[name]))


@pytest.mark.parametrize("name", ["relu", "tanh", "softmax"])
def test_the_same_in_a_checkpoint_a_transform_and_a_second_derivative(name, device):
    x = torch.randn(3, 8, device=device, dtype=torch.float64, requires_grad=True)
    results = []
    for function in RESIDUALS[name]:

        def block(x, function=function):
            h = x * 2
            h += function(h)
            return h.sin().sum()

        (first,) = torch.autograd.grad(block(x), x, create_graph=True)
        (plain,) = torch.autograd.grad(function(x * 2).sin().sum(), x, create_graph=True)
        with torch.autograd.graph.save_on_cpu():
            offloaded = block(x)
        losses = checkpoint(block, x, use_reentrant=False), offloaded, first.sum(), plain.sum()
        results.append([torch.func.grad(block)(x), *[torch.autograd.grad(y, x) for y in losses]])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", ["relu", "softmax"])
def test_a_checkpoint_may_be_run_again_under_a_mode(name):
    x = torch.randn(2, 300, requires_grad=True)
    ours, theirs = RESIDUALS[name]
    loss = checkpoint(lambda x: ours(x).square(), x, use_reentrant=False).sum()
    with FlopCounterMode(display=False):
        got = torch.autograd.grad(loss, x)
    torch.testing.assert_close(got, torch.autograd.grad(theirs(x).square().sum(), x))


@pytest.mark.parametrize("name", ["frozen linear", "dropout", "relu", "tanh"])
def test_a_batch_of_gradients(name):
    x = torch.randn(3, 8)
    jacobian = torch.autograd.functional.jacobian
    torch.testing.assert_close(*(jacobian(f, x, vectorize=True) for f in RESIDUALS[name]))


def test_a_forward_with_no_backward_leaks_nothing():
    h = torch.ones(4, requires_grad=True) * 2
    h += K.sigmoid(h)
    storage = torch.multiprocessing.reductions.StorageWeakRef(h.untyped_storage())
    del h
    assert storage.expired()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["relu", "softmax", "mean", "frozen linear"])
def test_the_same_under_torch_compile(name, device):
    x = torch.randn(3, 8, device=device, dtype=torch.float64, requires_grad=True)
    ours, theirs = RESIDUALS[name]
    got = residual_gradient(ours, x, lambda f: torch.compile(f, fullgraph=True, dynamic=True))
    torch.testing.assert_close(got, residual_gradient(theirs, x))


def test_either_the_input_or_the_result_may_be_written():
    x = torch.tensor([0.5, -1.0], requires_grad=True)
    y = K.sigmoid(x * 1)
    y *= 2
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), x) for z in (y, 2 * x.sigmoid())))
    h = x * 1
    y = K.sigmoid(h)
    h += y
    y *= 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_second_backward_is_refused_as_in_pytorch():
    y = K.tanh(torch.ones(2, requires_grad=True) * 1).sum()
    y.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_only_what_the_wanted_gradients_read_is_saved(device):
    x, weight = (torch.randn(s, device=device, requires_grad=True) for s in [(3, 8), (5, 8)])
    assert [t.shape for t in saved_by(K.linear, x, weight.detach())[1]] == [weight.shape]
    assert [t.shape for t in saved_by(K.linear, x.detach(), weight)[1]] == [x.shape]
    assert saved_by(K.mean, x, 0)[1] == []
    assert [t.numel() for t in saved_by(K.dropout, x)[1]] == [1]


MASKED = {
    "relu": (),
    "relu6": (),
    "leaky_relu": (-0.25,),
    "threshold": (0.5, 7.0),
    "hardtanh": (-0.5, 1.0),
    "hardsigmoid": (),
    "hardshrink": (),
    "softshrink": (),
}


@pytest.mark.parametrize("name", MASKED)
def test_a_piecewise_operator_saves_a_mask(name, device):
    x = torch.arange(-28.0, 29, device=device).div(4).requires_grad_()
    got, (mask,) = saved_by(getattr(K, name), x, *MASKED[name])
    want = getattr(F, name)(x, *MASKED[name])
    assert mask.dtype == torch.uint8
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, x + 20) for y in (got, want)))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_large_mask_has_a_bit_for_each_element(layout, device):
    x = torch.randn(3, 40, 23, 24, device=device, dtype=torch.bfloat16)
    x = x.contiguous(memory_format=layout).requires_grad_()
    got, (mask,) = saved_by(K.leaky_relu, x, 0.5)
    assert mask.nbytes == x.numel() // 8
    torch.testing.assert_close(got, F.leaky_relu(x, 0.5), rtol=0, atol=0, check_stride=True)
    for upstream in torch.randn_like(x), x.new_ones(()).expand(x.shape):
        (gradient,) = torch.autograd.grad(got, x, upstream, retain_graph=True)
        assert torch.equal(gradient, torch.where(x > 0, upstream, upstream / 2))


def test_two_conditions_take_two_bits(device):
    x = (4 * torch.randn(1 << 16, device=device)).requires_grad_()
    got, (mask,) = saved_by(K.relu6, x)
    assert mask.nbytes == x.numel() // 4
    assert torch.equal(*(torch.autograd.grad(y, x, x)[0] for y in (got, F.relu6(x))))


def test_second_derivatives_through_a_mask(device):
    x = torch.tensor([-1.0, 2.0], device=device, requires_grad=True)
    upstream = torch.ones_like(x, requires_grad=True)
    (slope,) = torch.autograd.grad(K.leaky_relu(x, 0.25), x, upstream, create_graph=True)
    second = torch.autograd.grad(slope.sum(), [x, upstream])
    assert [gradient.tolist() for gradient in second] == [[0, 0], [0.25, 1]]

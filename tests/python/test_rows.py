"""What the operators along an axis add to the tests that every operator gets."""

import pytest
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from references import assert_matches

import kiln.torch


@pytest.mark.parametrize("length", [1, 77, 4099, 40_001])
def test_row_lengths(length, device):
    x, weight, bias = (
        torch.randn(shape, device=device, dtype=torch.float64, requires_grad=True)
        for shape in [(5, length), length, length]
    )
    target = torch.tensor([0, length - 1, -100, length // 2, 0], device=device)
    assert_matches(kiln.torch.log_softmax, F.log_softmax, [x], -1)
    assert_matches(kiln.torch.cross_entropy, F.cross_entropy, [x], target)
    assert_matches(
        *(
            lambda x, *rest, f=f: f(x, [length], *rest)
            for f in (kiln.torch.layer_norm, F.layer_norm)
        ),
        [x, weight, bias],
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_the_default_epsilon_of_rms_norm(dtype, device):
    x = torch.randn(3, 8, device=device, dtype=dtype) * 1e-4
    torch.testing.assert_close(kiln.torch.rms_norm(x, 8), F.rms_norm(x, [8]))


def test_autograd_keeps_the_statistics_of_rows(device):
    x = torch.randn(5, 300, device=device, requires_grad=True)
    shapes = []

    def pack(tensor):
        shapes.append(tensor.shape)
        return tensor.clone()

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        y = kiln.torch.softmax(x, -1)
    assert shapes == [(5, 300), (2, 5)]

    def derivatives(y):
        (first,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return first, *torch.autograd.grad(first.square().sum(), x)

    torch.testing.assert_close(derivatives(y), derivatives(x.softmax(-1)), rtol=1e-4, atol=1e-7)


def test_the_gradient_of_a_sum_is_a_view(device):
    x = torch.randn(3, 4, 5, device=device, requires_grad=True)
    grad = torch.randn(3, 5, device=device)
    (got,) = torch.autograd.grad(kiln.torch.sum(x, -2), x, grad)
    assert got.data_ptr() == grad.data_ptr()
    assert torch.equal(got, torch.autograd.grad(x.sum(-2), x, grad)[0])


def test_second_derivatives_beside_masked_elements(device):
    x = torch.tensor([[-torch.inf, 1, 2], [0, 3, 1]], device=device, requires_grad=True)

    def second(function, *rest):
        (first,) = torch.autograd.grad(function(x, *rest).square().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)[0]

    torch.testing.assert_close(second(kiln.torch.max, 1), second(torch.amax, 1))
    target = torch.tensor([1, -100], device=device)
    torch.testing.assert_close(
        second(kiln.torch.cross_entropy, target), second(F.cross_entropy, target)
    )
    ignored = kiln.torch.cross_entropy(x, torch.full_like(target, -100))
    (first,) = torch.autograd.grad(ignored, x, create_graph=True)
    assert not torch.autograd.grad(first.sum(), x)[0].any()


def test_layers_take_the_state_of_pytorchs(device):
    x = torch.randn(6, 8, device=device)
    target = torch.arange(6, device=device)
    for name, settings, rest in [
        ("LayerNorm", [8], []),
        ("RMSNorm", [8], []),
        ("CrossEntropyLoss", [], [target]),
    ]:
        theirs = getattr(torch.nn, name)(*settings).to(device)
        for parameter in theirs.parameters():
            torch.nn.init.normal_(parameter)
        ours = getattr(kiln.torch.nn, name)(*settings).to(device)
        ours.load_state_dict(theirs.state_dict())
        torch.testing.assert_close(ours(x, *rest), theirs(x, *rest))


def test_dropout_draws_its_seed_from_pytorch(device):
    x = torch.ones(1000, device=device, requires_grad=True)
    layer = kiln.torch.nn.Dropout(0.5)
    torch.manual_seed(1)
    first, second = layer(x), layer(x)
    assert not torch.equal(first, second)
    torch.manual_seed(1)
    again = torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)
    assert torch.equal(again, first)
    assert torch.equal(torch.autograd.grad(again.sum(), x)[0], first)
    assert torch.equal(layer.eval()(x), x)
    assert torch.equal(*(kiln.torch.dropout(x, seed=5) for _ in range(2)))


def test_autocast(device):
    x = torch.randn(4, 8, device=device, dtype=torch.bfloat16)
    target = torch.arange(4, device=device)
    calls = {
        "softmax": [-1],
        "log_softmax": [-1],
        "layer_norm": [[8]],
        "rms_norm": [[8]],
        "cross_entropy": [target],
    }
    with torch.autocast(device, torch.bfloat16):
        for name, rest in calls.items():
            assert getattr(kiln.torch, name)(x, *rest).dtype == getattr(F, name)(x, *rest).dtype, (
                name
            )
        assert kiln.torch.sum(x, 0).dtype == x.sum(0).dtype


def test_errors_name_the_argument(device):
    x = torch.ones(2, 3, device=device)
    target = torch.zeros(2, device=device, dtype=torch.int64)
    mistakes = [
        (lambda: kiln.torch.softmax(x, 2), r"'input' has the shape \[2, 3\], and so no axis 2"),
        (lambda: kiln.torch.softmax(target), "'input' must be f16, bf16, f32 or f64, but is i64"),
        (lambda: kiln.torch.layer_norm(x, 2), r"'normalized_shape' is \[2\]"),
        (
            lambda: kiln.torch.rms_norm(x, 3, x),
            r"'weight' has the shape \[2, 3\], but must have \[3\]",
        ),
        (lambda: kiln.torch.cross_entropy(x, x[:, 0]), "'target' holds classes as integers"),
        (lambda: kiln.torch.cross_entropy(x, target[:1]), "'target' has the shape"),
        (lambda: kiln.torch.sum(x, 2**32 + 1), "'dim' takes an integer from"),
        (lambda: kiln.torch.rotary_embedding(x[:1, :2], x[:, :1], x), "'cos' has the shape"),
        (lambda: kiln.torch.dropout(x, 1.5), "'p' must be from 0 to 1"),
        (lambda: kiln.torch.max(x[:0], 0), "no elements along that axis"),
    ]
    if device == "cpu":
        mistakes.append(
            (lambda: kiln.torch.cross_entropy(x, target + 3), "a target is neither a class")
        )
    for call, message in mistakes:
        with pytest.raises(kiln.Error, match=message):
            call()


@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax"])
def test_a_layer_with_no_dim_chooses_as_pytorch_does(name, device):
    for rank in range(1, 5):
        x = torch.randn([3] * rank, device=device)
        torch.testing.assert_close(getattr(kiln.torch.nn, name)()(x), getattr(torch.nn, name)()(x))

"""The options of cross_entropy, and linear_cross_entropy."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import kiln.torch

CLASSES = 11
OPTIONS = {
    "plain": {},
    "weights": {"weight": True},
    "smoothing": {"label_smoothing": 0.2},
    "z_loss": {"z_loss": 0.05},
    "softcap": {"softcap": 1.5},
    "all": {"weight": True, "label_smoothing": 0.1, "z_loss": 0.01, "softcap": 2.0},
}


def reference(x, target, reduction="mean", z_loss=0.0, softcap=None, **options):
    x = x if softcap is None else softcap * torch.tanh(x / softcap)
    z = z_loss * x.logsumexp(min(1, x.ndim - 1)) ** 2
    counted = torch.ones_like(z) if target.is_floating_point() else target != -100
    z = {"none": z * counted, "sum": (z * counted).sum()}.get(reduction, z[counted != 0].mean())
    return F.cross_entropy(x, target, reduction=reduction, **options) + (z if z_loss else 0)


def leaf(*shape, device, dtype=torch.float64):
    return torch.randn(shape, device=device, dtype=dtype, requires_grad=True)


def options_for(name, device, dtype=torch.float64):
    options = dict(OPTIONS[name])
    if "weight" in options:
        options["weight"] = torch.rand(CLASSES, device=device, dtype=dtype) + 0.1
    return options


def classes(*shape, device):
    target = torch.randint(CLASSES, shape, device=device)
    target.view(-1)[1::3] = -100
    return target


def assert_same(got, want, leaves, **tolerances):
    torch.testing.assert_close(got, want.to(got.dtype), equal_nan=True, **tolerances)
    upstream = torch.randn_like(want)
    gradients = torch.autograd.grad(got, leaves, upstream.to(got.dtype))
    torch.testing.assert_close(gradients, torch.autograd.grad(want, leaves, upstream), **tolerances)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("name", ["weights", "smoothing", "z_loss", "softcap", "all"])
def test_options_with_classes(name, reduction, device):
    x, target = leaf(7, CLASSES, device=device), classes(7, device=device)
    options = options_for(name, device) | {"reduction": reduction}
    assert_same(kiln.torch.cross_entropy(x, target, **options), reference(x, target, **options), x)


@pytest.mark.parametrize("shape", [(CLASSES,), (2, CLASSES, 3, 2)], ids=str)
@pytest.mark.parametrize("name", ["plain", "all"])
def test_classes_and_probabilities_along_dimension_one(name, shape, device):
    x, options = leaf(*shape, device=device), options_for(name, device)
    target = classes(*shape[:1], *shape[2:], device=device) if x.ndim > 1 else x.argmin()
    assert_same(kiln.torch.cross_entropy(x, target, **options), reference(x, target, **options), x)
    shares = torch.rand_like(x).requires_grad_()
    leaves = [x, shares, *[options["weight"].requires_grad_() for _ in options.keys() & {"weight"}]]
    got = kiln.torch.cross_entropy(x, shares, **options)
    assert_same(got, reference(x, shares, **options), leaves)


def test_second_derivatives_with_options(device):
    x, target = leaf(3, CLASSES, device=device), classes(3, device=device)
    options = options_for("all", device)
    assert torch.autograd.gradgradcheck(lambda x: kiln.torch.cross_entropy(x, target, **options), x)


def test_the_released_arguments_keep_their_places(device):
    x, target = leaf(4, CLASSES, device=device), torch.tensor([1, 2, 3, 2], device=device)
    want = F.cross_entropy(x, target, ignore_index=2, reduction="sum")
    torch.testing.assert_close(kiln.torch.cross_entropy(x, target, 2, "sum"), want)
    torch.testing.assert_close(torch.ops.kiln.cross_entropy(x, target, 2, "sum"), want)


def test_a_wide_result_from_narrow_logits(device):
    x, target = leaf(5, 300, device=device, dtype=torch.bfloat16), classes(5, device=device)
    want = F.cross_entropy(x.float(), target)
    assert_same(kiln.torch.cross_entropy(x, target, dtype=torch.float32), want, x)
    saved = []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t)
    with hooks, torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(kiln.torch.cross_entropy(x, target), want)
    assert saved[0].dtype == torch.bfloat16


def test_the_layer_takes_pytorchs_options(device):
    x, target = leaf(7, CLASSES, device=device), classes(7, device=device)
    options = options_for("weights", device) | {"label_smoothing": 0.3}
    got = kiln.torch.nn.CrossEntropyLoss(**options)(x, target)
    assert_same(got, torch.nn.CrossEntropyLoss(**options)(x, target), x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_smoothing": 1.5}, "'label_smoothing' must be from 0 to 1"),
        ({"z_loss": -1.0}, "'z_loss' must be finite and 0 or more"),
        ({"softcap": 0.0}, "'softcap' must be finite and positive"),
        ({"reduction": "max"}, "'reduction' is one of 'none', 'mean', 'sum'"),
        ({"dtype": torch.int32}, "'dtype' must be"),
        ({"weight": torch.ones(3)}, r"weight' has the shape \[3\], but must have \[11\]"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_options_are_named(options, message):
    x, target = torch.ones(2, CLASSES), torch.zeros(2, dtype=torch.int64)
    with pytest.raises(kiln.ArgumentError, match=message):
        kiln.torch.cross_entropy(x, target, **options)
    with pytest.raises(kiln.ArgumentError, match=message):
        fused(x, torch.eye(CLASSES), target, **options)


def test_class_weights_get_no_gradient_from_classes():
    weight = torch.ones(CLASSES, requires_grad=True)
    loss = kiln.torch.cross_entropy(torch.ones(2, CLASSES), torch.tensor([0, 1]), weight=weight)
    with pytest.raises(kiln.ArgumentError, match="'weight' gets no gradient"):
        loss.backward()


def fused(x, matrix, target, bias=None, weight=None, **options):
    return kiln.torch.linear_cross_entropy(x, matrix, target, bias, class_weight=weight, **options)


def unfused(x, matrix, target, bias=None, **options):
    logits = F.linear(*[t if t is None else t.double() for t in (x, matrix, bias)])
    targets = target.reshape(-1, *target.shape[x.ndim - 1 :])
    loss = reference(logits.flatten(0, -2), targets, **options)
    return loss.reshape(x.shape[:-1]) if loss.ndim else loss


def projection(device, dtype=torch.float64):
    return [leaf(*s, device=device, dtype=dtype) for s in [(2, 5, 6), (CLASSES, 6), (CLASSES,)]]


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("name", ["plain", "all"])
@pytest.mark.parametrize("has_probabilities", [False, True])
def test_linear_options(has_probabilities, name, reduction, device):
    x, matrix, bias = leaves = projection(device)
    target = classes(2, 5, device=device)
    if has_probabilities:
        target = torch.rand(2, 5, CLASSES, device=device, dtype=torch.float64)
    options = options_for(name, device) | {"reduction": reduction}
    got = fused(x, matrix, target, bias, chunk_size=4, **options)
    assert_same(got, unfused(x, matrix, target, bias, **options), leaves)
    with torch.no_grad():
        torch.testing.assert_close(fused(x, matrix, target, bias, **options), got)


def test_linear_with_a_frozen_or_tied_weight(device):
    (x, matrix, _), target = projection(device), classes(2, 5, device=device)
    assert_same(fused(x, matrix.detach(), target), unfused(x, matrix.detach(), target), x)
    assert_same(fused(x.detach(), matrix, target), unfused(x.detach(), matrix, target), matrix)
    ids = target.clamp(min=0)
    assert_same(fused(matrix[ids], matrix, target), unfused(matrix[ids], matrix, target), matrix)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("rows", [0, 5])
def test_linear_with_no_target_that_counts(rows, reduction, device):
    x, matrix, bias = projection(device)
    target = torch.full((2, rows), -100, device=device)
    got = fused(x[:, :rows], matrix, target, bias, reduction=reduction)
    assert got.isnan() if reduction == "mean" else got == 0
    assert not any(gradient.any() for gradient in torch.autograd.grad(got, [x, matrix, bias]))


def test_linear_with_two_backwards(device):
    (x, matrix, _), target = projection(device), classes(2, 5, device=device)
    loss = fused(x, matrix, target)
    (first,) = torch.autograd.grad(3 * loss, matrix, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(5 * loss, matrix)[0], first * 5 / 3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_linear_under_autocast_with_a_loss_scale(dtype, device):
    """Unscaled, these gradients are below the least f16."""
    x, matrix, bias = projection(device, torch.float32)
    target, weight = classes(2, 5, device=device), torch.full((CLASSES,), 1e-9, device=device)
    with torch.autocast(device, dtype):
        got = fused(x, matrix, target, bias, weight, reduction="sum") * 1e9
    want = unfused(x, matrix, target, bias, reduction="sum")
    assert got.dtype == torch.float32
    assert_same(got, want, [x, matrix, bias], rtol=0.05, atol=0.05)


def test_linear_beyond_a_first_gradient(device):
    (x, matrix, bias), target = projection(device), classes(2, 5, device=device)
    ids, results = target.clamp(min=0), []
    for function in fused, unfused:

        def loss(matrix, function=function):
            return function(x + matrix[ids], matrix, target, bias, softcap=2.0)

        (first,) = torch.autograd.grad(loss(matrix), matrix, create_graph=True)
        scales = torch.tensor([1.0, 2.0], device=device, dtype=x.dtype)
        results.append(
            [
                torch.autograd.grad(first.square().sum(), [x, matrix]),
                torch.autograd.grad(loss(matrix), bias, scales, is_grads_batched=True),
                torch.func.grad(loss)(matrix),
                torch.func.jvp(loss, (matrix,), (matrix.cos(),)),
            ]
        )
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("count", [5000, 128256, 256000])
@pytest.mark.parametrize("softcap", [None, 30.0])
def test_linear_with_rows_that_several_programs_share(softcap, count, gpu):
    x, matrix = (leaf(n, 16, device=gpu, dtype=torch.bfloat16) for n in (700, count))
    target = torch.randint(count, (700,), device=gpu)
    got, want = (f(x, matrix, target, softcap=softcap) for f in (fused, unfused))
    torch.testing.assert_close(got, want.float(), rtol=1e-3, atol=0)
    pairs = zip(*(torch.autograd.grad(y, [x, matrix]) for y in (got, want)), strict=True)
    assert all((rounded - exact).norm() < 0.03 * exact.norm() for rounded, exact in pairs)


def test_linear_sums_many_chunks_in_f32(device):
    x = torch.ones(600, 8, device=device, dtype=torch.bfloat16)
    matrix = torch.zeros(2, 8, device=device, dtype=torch.bfloat16, requires_grad=True)
    target = torch.zeros(600, device=device, dtype=torch.int64)
    fused(x, matrix, target, reduction="sum", chunk_size=1).backward()
    assert matrix.grad[:, 0].tolist() == [-300, 300]


def test_linear_never_holds_all_the_logits():
    x, matrix = leaf(64, 2, device="cpu"), leaf(128, 2, device="cpu")
    with torch.profiler.profile(profile_memory=True) as profile:
        fused(x, matrix, classes(64, device="cpu")).backward()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert 0 < largest <= 64 * 128 * 8 / 2


def test_linear_is_one_operator_whose_products_are_counted():
    (x, matrix, _), target = projection("cpu"), classes(2, 5, device="cpu")
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    with Watch(), FlopCounterMode(display=False) as counter:
        fused(x, matrix, target).backward()
    assert seen.count(torch.ops.kiln.linear_cross_entropy.default) == 1
    assert counter.get_total_flops() == 3 * 2 * 10 * 6 * CLASSES


@pytest.mark.slow
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_linear_under_torch_compile(reduction, device):
    x, matrix, bias = leaves = projection(device)
    compiled = torch.compile(fused, fullgraph=True, dynamic=True)
    target, options = classes(2, 5, device=device), options_for("all", device)
    got = compiled(x, matrix, target, bias, reduction=reduction, **options)
    assert_same(got, unfused(x, matrix, target, bias, reduction=reduction, **options), leaves)


def test_linear_names_a_bad_tensor():
    (x, matrix, bias), target = projection("cpu"), classes(2, 5, device="cpu")
    mistakes = [
        (lambda: fused(x, matrix.T, target), r"'weight' has the shape \[6, 11\]"),
        (
            lambda: fused(x, matrix, target[0]),
            r"'target' has the shape \[5\], but must have \[2, 5",
        ),
        (lambda: fused(x, matrix, target, bias[1:]), "'bias' has the shape"),
        (lambda: fused(x, matrix.float(), target), "'weight' is torch.float32, but 'input' is"),
        (lambda: fused(x, matrix, target.to("meta")), "'target' is on meta"),
        (lambda: fused(x, matrix, [0]), "'target' takes a tensor, not list"),
        (lambda: fused(x, matrix, target, None, bias), "'class_weight' gets no gradient"),
        (lambda: fused(x, matrix, target + CLASSES), "neither a class nor ignore_index"),
    ]
    for call, message in mistakes:
        with pytest.raises(kiln.Error, match=message):
            call()

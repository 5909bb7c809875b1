"""Formulas that reduce, gradients that are absent, and the quantising operators."""

import pathlib

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from references import assert_matches

import kiln.torch

SOURCE = pathlib.Path(__file__).parent / "inputs/reducing.cpp"


@pytest.fixture(scope="module")
def formulas():
    return kiln.torch.load(SOURCE)


def standardise(x, weight=1, dim=-1):
    variance, mean = torch.var_mean(x, dim, correction=0, keepdim=True)
    return (x - mean) * torch.rsqrt(variance + 1e-5) * weight


def peaks(x, group):
    groups = x.unflatten(-1, (-1, group))
    scaled = groups / groups.abs().amax(-1, keepdim=True)
    return groups.logsumexp(-1), scaled.flatten(-2), x.argmax(-1, keepdim=True)


def leaves(device, *shapes):
    return [torch.randn(s, device=device, dtype=torch.float64, requires_grad=True) for s in shapes]


@pytest.mark.parametrize("dim", [-1, 0, (0, 2), [1], None], ids=str)
def test_dim_is_one_dimension_several_or_all(formulas, dim, device):
    assert_matches(
        *(lambda x, w, f=f: f(x, w, dim=dim) for f in (formulas.standardise, standardise)),
        leaves(device, (3, 4, 5), (4, 1)),
    )


def test_wrong_dimensions_are_named(formulas):
    x = torch.ones(2, 6)
    for dim, message in [
        (2, "no dimension 2"),
        ((1, -1), "dimension 1 twice"),
        ((0, 0), "dimension 0 twice"),
        (2**32 + 1, "at most 12 dimensions"),
    ]:
        with pytest.raises(kiln.Error, match=message):
            formulas.standardise(x, dim=dim)
    with pytest.raises(TypeError, match="'dim'"):
        formulas.standardise(x, dim=0.5)
    with pytest.raises(kiln.Error, match="group size 4 does not divide"):
        formulas.peaks(x, 4)


def test_arrays_and_tensor_scalars(formulas):
    x = torch.randn(3, 4)
    want = standardise(x, dim=0)
    np.testing.assert_allclose(kiln.load(SOURCE).standardise(x.numpy(), dim=0), want, atol=1e-5)
    torch.testing.assert_close(formulas.standardise(x, eps=torch.tensor(1e-5), dim=0), want)


def derivatives(function, tensors, orders):
    """Each order is that of the sum of the squares of the order before."""
    results = [function(*tensors)]
    for _ in range(orders):
        loss = sum(result.square().sum() for result in results if result.is_floating_point())
        results = torch.autograd.grad(loss, tensors, create_graph=True)
    return results


@pytest.mark.slow
def test_derivatives_to_the_fourth_order(formulas, device):
    for shapes, *functions in [
        ([(2, 5), (5,)], formulas.standardise, standardise),
        ([(2, 6)], lambda x: formulas.peaks(x, 3)[1], lambda x: peaks(x, 3)[1]),
        (
            [(2, 3, 4), (4, 5), (5,)],
            lambda a, b, c: kiln.torch.matmul(a, b, kiln.torch.bias_silu, c),
            lambda a, b, c: F.silu(a @ b + c),
        ),
    ]:
        tensors = leaves(device, *shapes)
        torch.testing.assert_close(*(derivatives(f, tensors, 4) for f in functions))


def test_an_unused_output_adds_nothing_and_its_inputs_get_none(formulas, device):
    x = torch.tensor([0.0, -4, 9], device=device, requires_grad=True)
    y = torch.ones_like(x, requires_grad=True)
    formulas.double_and_root(x, y)[0].sum().backward()
    assert x.grad.tolist() == [2, 2, 2]
    assert y.grad is None

    square = torch.eye(3, device=device, requires_grad=True)
    kiln.torch.matmul(x[None], square, formulas.double_and_root, y)[0].sum().backward()
    assert square.grad.tolist() == [[0] * 3, [-8] * 3, [18] * 3]
    assert y.grad is None

    kiln.torch.add_rms_norm(x, x, 3, y)[1].sum().backward()
    assert y.grad is None


def test_gradients_that_repeat_another_are_shared(formulas, device):
    def reference(a, b, c):
        return (a + b) / (a + b).sum(-1, keepdim=True) + c

    tensors = leaves(device, *[(2, 3)] * 3)
    upstream = torch.ones_like(tensors[0])
    a, b, c = torch.autograd.grad(formulas.with_residuals(*tensors), tensors, upstream)
    assert (a.data_ptr(), c.data_ptr()) == (b.data_ptr(), upstream.data_ptr())
    for shapes in [(2, 3)] * 3, [(2, 3), (3,), (2, 1)], [(3,), (3,), (2, 3)]:
        assert_matches(formulas.with_residuals, reference, leaves(device, *shapes))


def test_a_gradient_that_is_not_wanted_adds_nothing_to_the_next_order(device):
    gate = torch.tensor([1.0], device=device, requires_grad=True)
    up = torch.tensor([torch.inf], device=device, requires_grad=True)
    (first,) = torch.autograd.grad(kiln.torch.relu_mul(gate, up), up, create_graph=True)
    second = torch.autograd.grad(first, (gate, up), allow_unused=True)
    assert second[0].item() == 1
    assert second[1] is None


@pytest.mark.slow
def test_compiled_with_dynamic_shapes(formulas, device):
    def function(x, weight):
        return formulas.peaks(formulas.standardise(x, weight, dim=(0, 1)), 4)

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for length in 4, 12, 20:
        tensors = leaves(device, (3, length), (length,))
        got, want = compiled(*tensors), peaks(standardise(*tensors, dim=(0, 1)), 4)
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(y[0].sum(), tensors) for y in (got, want)))


@pytest.mark.parametrize("group", [0, 32])
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.int8], ids=str)
def test_quantisers(group, dtype, device):
    x, other = torch.randn(2, 5, 96, device=device)
    weight = torch.randn(96, device=device)
    options = {"group": group, "dtype": dtype}
    *normalised, total = kiln.torch.add_rms_norm_quantise(x, other, weight, **options)
    assert torch.equal(total, x + other)
    for (quantised, scales), y in [
        (kiln.torch.quantise(x, **options), x),
        (normalised, F.rms_norm(total, [96], weight, 1e-6)),
        (kiln.torch.silu_mul_quantise(x, other, **options), F.silu(x) * other),
        (kiln.torch.silu_and_mul_quantise(torch.cat([x, other], 1), **options), F.silu(x) * other),
    ]:
        groups = y.unflatten(1, (-1, group or 96))
        limit = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype).max
        torch.testing.assert_close(scales, groups.abs().amax(2) / limit)
        exact = (groups / scales[..., None]).flatten(1).clamp(-limit, limit)
        assert quantised.dtype == dtype
        assert torch.equal(
            quantised.float(),
            (exact if dtype.is_floating_point else exact.round()).to(dtype).float(),
        )


@pytest.mark.slow
@pytest.mark.parametrize("group", [0, 4, 8])
def test_opcheck_of_the_quantisers(group, device):
    x = torch.randn(3, 16, device=device)
    ops = torch.ops.kiln
    torch.library.opcheck(ops.silu_and_mul_quantise.default, (x, "halves", group, torch.int8))
    torch.library.opcheck(
        ops.add_rms_norm_quantise.default, (x, x, None, 1e-6, group, torch.int8, -1)
    )


def test_edges_of_the_new_operators(device):
    zeros = torch.zeros(2, 3, device=device, requires_grad=True)
    assert_matches(kiln.torch.l2_normalise, F.normalize, [zeros])
    keep = torch.tensor([True, False, True], device=device)
    assert kiln.torch.masked_softmax(zeros, keep).tolist() == [[0.5, 0, 0.5]] * 2
    with pytest.raises(kiln.Error, match="booleans, or floats"):
        kiln.torch.masked_softmax(zeros, keep.long())
    log_q = torch.tensor([0.5, 0.5, 0], device=device).log()
    certain = torch.tensor([1.0, 0, 0], device=device)
    torch.testing.assert_close(kiln.torch.kl_divergence(log_q, certain), -log_q[:1])
    assert kiln.torch.js_divergence(log_q, log_q).item() == pytest.approx(0, abs=1e-6)
    assert kiln.torch.variance(zeros[:, :1], 1).isnan().all()
    with pytest.raises(kiln.Error, match="'num_groups' is 2, which does not divide the 3 channels"):
        kiln.torch.group_norm(zeros, 2)

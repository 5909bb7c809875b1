"""What products add to the tests that every operator gets."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from references import assert_matches

import kiln
import kiln.torch


def leaves(device, *shapes, dtype=torch.float64):
    return [torch.randn(s, device=device, dtype=dtype, requires_grad=True) for s in shapes]


@pytest.mark.parametrize(
    "shapes",
    [
        [(5,), (5,)],
        [(5,), (2, 5, 3)],
        [(2, 4, 5), (5,)],
        [(4, 5), (2, 5, 3)],
        [(2, 1, 4, 5), (3, 5, 1)],
        [(4, 0), (0, 3)],
    ],
    ids=str,
)
def test_shapes(shapes, device):
    tensors = leaves(device, *shapes)
    assert_matches(kiln.torch.matmul, torch.matmul, tensors)
    assert torch.autograd.gradgradcheck(kiln.torch.matmul, tensors, fast_mode=True)
    meta = [tensor.to("meta") for tensor in tensors]
    assert kiln.torch.matmul(*meta).shape == torch.matmul(*meta).shape


def test_an_epilogue_has_derived_gradients(device):
    def fused(x, weight, bias):
        return kiln.torch.linear(x, weight, kiln.torch.bias_gelu, bias, approximate="tanh")

    tensors = leaves(device, (2, 7, 9), (6, 9), (6,))
    assert_matches(fused, lambda *given: F.gelu(F.linear(*given), approximate="tanh"), tensors)
    assert torch.autograd.gradgradcheck(fused, tensors, fast_mode=True)


def test_one_operand_may_be_of_integers(device):
    counts = torch.arange(-6, 6, dtype=torch.int8, device=device).reshape(3, 4)
    for function in (
        lambda x: kiln.torch.matmul(counts, x, kiln.torch.silu),
        lambda x: kiln.torch.linear(x, counts, kiln.torch.silu),
    ):
        assert torch.autograd.gradgradcheck(function, leaves(device, (4, 4)), fast_mode=True)


def test_an_epilogue_of_your_own(mine, device):
    def fused(a, b, y):
        return kiln.torch.matmul(a, b, mine.combine, 0.5, y, "multiply", 3)

    tensors = leaves(device, (4, 4), (4, 4), (4, 1))
    assert_matches(fused, lambda a, b, y: (a @ b) * 0.5 * y + 3, tensors)
    assert torch.autograd.gradgradcheck(fused, tensors, fast_mode=True)
    assert_matches(lambda a, b: fused(a, b, a), lambda a, b: (a @ b) * 0.5 * a + 3, tensors[:2])


def test_several_outputs(mine, device):
    def fused(a, b):
        sine, cosine, positive = kiln.torch.matmul(a, b, mine.sin_cos_sign)
        return sine + 2 * cosine * positive

    def reference(a, b):
        return (a @ b).sin() + 2 * (a @ b).cos() * (a @ b > 0)

    assert_matches(fused, reference, leaves(device, (5, 3), (3, 4)))


def test_a_channel_is_dimension_1_of_the_product(device):
    assert_matches(
        lambda a, b, slopes: kiln.torch.matmul(a, b, kiln.torch.prelu, slopes),
        lambda a, b, slopes: F.prelu(a @ b, slopes),
        leaves(device, (2, 4, 3), (3, 4), (4,)),
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_gradients_in_16_bits(dtype, device):
    tensors = leaves(device, (136, 200), (72, 200), (72,), dtype=dtype)
    exact = [tensor.detach().double().requires_grad_() for tensor in tensors]
    grad = torch.randn(136, 72, device=device, dtype=dtype)
    result = kiln.torch.linear(*tensors[:2], kiln.torch.bias_silu, tensors[2])
    wanted = torch.autograd.grad(F.silu(F.linear(*exact)), exact, grad.double())
    for got, want in zip(torch.autograd.grad(result, tensors, grad), wanted, strict=True):
        assert got.dtype == dtype
        assert (got - want).norm() < torch.finfo(dtype).eps * want.norm()


def test_there_is_no_temporary(gpu):
    a, b, bias = (torch.randn(s, device=gpu).half() for s in [(2048, 64), (64, 2048), 2048])
    kiln.torch.matmul(a, b, kiln.torch.bias_gelu, bias)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = kiln.torch.matmul(a, b, kiln.torch.bias_gelu, bias)
    assert torch.cuda.max_memory_allocated() - before == result.nbytes


def test_tf32_is_asked_for_by_name(device):
    a, identity = torch.full((64, 64), 1 + 2**-20, device=device), torch.eye(64, device=device)
    assert torch.equal(kiln.torch.matmul(a, identity), a)
    assert torch.equal(kiln.torch.matmul(a, identity, precision="tf32"), torch.ones_like(a))


def test_the_layer_takes_the_state_of_pytorchs(device):
    theirs, ours = torch.nn.Linear(8, 3, device=device), kiln.torch.nn.Linear(8, 3, device=device)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(5, 8, device=device)
    torch.testing.assert_close(ours(x), theirs(x))
    with torch.autocast(device, torch.bfloat16):
        assert ours(x).dtype == torch.bfloat16


@pytest.mark.slow
def test_compiling_defines_the_fused_operator(mine, device):
    def block(x, first, up, second):
        hidden = kiln.torch.linear(x, first, mine.tanh_gate, up)
        return kiln.torch.matmul(hidden, second, kiln.torch.leaky_relu, 0.25)

    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    for rows in 5, 9:
        tensors = leaves(device, (2, rows, 8), (6, 8), (6,), (6, 3))
        assert_matches(
            compiled, lambda x, w, u, v: F.leaky_relu(((x @ w.T).tanh() * u) @ v, 0.25), tensors
        )
    torch.library.opcheck(
        torch.ops.kiln.matmul_then_leaky_relu.default, leaves(device, (2, 4, 3), (3, 5))
    )


def test_arrays():
    a = np.array([[1.0, -2.0]], np.float32)
    assert kiln.ops.matmul(a.T, a, kiln.ops.relu).tolist() == [[1, 0], [0, 4]]


def test_what_is_no_epilogue():
    a = torch.ones(2, 2)
    with pytest.raises(kiln.Error, match="softmax cannot be an epilogue"):
        kiln.torch.matmul(a, a, kiln.torch.softmax)
    with pytest.raises(TypeError, match="its epilogue must be a formula"):
        kiln.torch.matmul(a, a, lambda x: x)

"""`torch.compile`, through Inductor."""

import pytest
import torch
import torch.nn.functional as F
from references import CASES, DIFFERENTIABLE, with_gradients

import kiln.torch

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def never_recompiling():
    return torch.compiler.set_stance("fail_on_recompile")


def assert_same(got, want):
    assert len(got) == len(want)
    for actual, expected in zip(got, want, strict=True):
        assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
        assert torch.equal(actual.double(), expected.double())


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_operator(dynamic, device):
    calls = [(case.function, case.arguments) for case in CASES]

    def everything(inputs):
        return [f(*tensors, *rest) for (f, rest), tensors in zip(calls, inputs, strict=True)]

    def check(function, rows):
        inputs = [case.tensors(device) for case in CASES]
        for tensors in inputs:
            for i, tensor in enumerate(tensors):
                if tensor.dim() == 3:
                    tensors[i] = torch.randn(rows, *tensor.shape[1:], device=device)
                    tensors[i].requires_grad_(tensor.requires_grad)
        leaves = [tensor for tensors in inputs for tensor in tensors if tensor.requires_grad]
        results = []
        for outputs in function(inputs), everything(inputs):
            live = [output for output in outputs if output.requires_grad]
            assert len(live) == len(DIFFERENTIABLE)
            gradients = torch.autograd.grad(live, leaves, [output.detach() for output in live])
            results.append([*outputs, *gradients])
        assert_same(*results)

    compiled = torch.compile(everything, fullgraph=True, dynamic=dynamic)
    check(compiled, 7)
    with never_recompiling():
        check(compiled, 11 if dynamic else 7)


@pytest.mark.parametrize("dynamic", [False, True])
def test_layouts(dynamic, device):
    x = torch.randn(2, 3, 4, 6, device=device)
    compiled = torch.compile(kiln.torch.silu, fullgraph=True, dynamic=dynamic)
    for given in x.contiguous(memory_format=torch.channels_last), x.transpose(0, 3), x[..., ::2]:
        torch.testing.assert_close(compiled(given), F.silu(given), check_stride=True)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_in_place_forms_and_layers(requires_grad, device):
    layers = torch.nn.Sequential(
        kiln.torch.nn.PReLU(), kiln.torch.nn.Swish(2), kiln.torch.nn.ELU(inplace=True)
    )
    layers.to(device).requires_grad_(requires_grad)
    slope = torch.tensor(0.25, device=device)

    def function(x):
        y = x + 1
        kiln.torch.leaky_relu_(y[:, ::2], slope)
        return layers(kiln.torch.hardtanh_(y, -0.125, 2))

    x = torch.randn(5, 8, device=device, requires_grad=requires_grad)
    got = with_gradients(torch.compile(function, fullgraph=True), [x])
    torch.testing.assert_close(got, with_gradients(function, [x]))


def test_an_input_is_written(device):
    x = torch.tensor([-8.0, 4.0], device=device)
    torch.compile(lambda x: kiln.torch.leaky_relu_(x, 0.5), fullgraph=True)(x)
    assert x.tolist() == [-4, 4]


def test_in_place_on_a_transposed_sum(device):
    def function(x):
        return kiln.torch.relu_(torch.zeros(3, 2, device=device) + x.T)

    x = torch.arange(-2.0, 4, device=device).view(2, 3)
    assert torch.compile(function, fullgraph=True)(x).tolist() == [[0, 1], [0, 2], [0, 3]]


def test_sizes_that_depend_on_data(device):
    def function(x):
        chosen = x[x[:, 0] > 0]
        return kiln.torch.silu_and_mul(chosen), kiln.torch.silu_mul(chosen.T, chosen.T)

    x = torch.randn(9, 6, device=device)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert_same(torch.compile(function, fullgraph=True)(x), function(x))


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    rows = torch.export.Dim("rows")
    layer = kiln.torch.nn.SiLUAndMul()
    program = torch.export.export(
        torch.nn.Sequential(layer), (torch.randn(3, 8),), dynamic_shapes=[{0: rows}], strict=strict
    )
    assert torch.ops.kiln.silu_and_mul.default in [node.target for node in program.graph.nodes]
    x = torch.randn(5, 8)
    assert torch.equal(program.module()(x), layer(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_users_formulas_and_kernels(dynamic, mine, device):
    def function(x, y):
        z = mine.tanh_gate(x, y) + 1
        mine.axpy[kiln.cdiv(z.numel(), 64)](x, z, None, 2.0, z.numel(), 64)
        mine.axpy[lambda named: (kiln.cdiv(named["n"], 32),)](
            z, y, x, 0.5, n=y.numel(), BLOCK_SIZE=32, num_warps=1
        )
        mine.fill_rounded[2, 3](z, 1.001, torch.bfloat16, "multiply", True)
        return z * 2

    def check(compiled, rows):
        x, y = torch.randn(2, rows, 10, device=device).unbind()
        x, y, own_y = x.clone(), y.clone(), y.clone()
        torch.testing.assert_close(compiled(x, own_y), function(x, y))
        torch.testing.assert_close(own_y, y)

    compiled = torch.compile(function, fullgraph=True, dynamic=dynamic)
    check(compiled, 7)
    with never_recompiling():
        check(compiled, 19 if dynamic else 7)


def test_graph_trees(gpu):
    compiled = torch.compile(lambda x, b: kiln.torch.bias_gelu(x, b) * 2, mode="reduce-overhead")
    for _ in range(4):
        tensors = [
            torch.randn(shape, device=gpu, requires_grad=True) for shape in [(64, 48), (48,)]
        ]
        want = with_gradients(lambda x, b: kiln.torch.bias_gelu(x, b) * 2, tensors)
        torch.testing.assert_close(with_gradients(compiled, tensors), want)

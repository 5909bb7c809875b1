"""The operators beside the rest of PyTorch."""

import concurrent.futures
import pathlib
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from references import assert_matches
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import kiln.torch


def test_a_gradient_that_is_a_slice(device):
    x = torch.ones(2, 2, device=device, requires_grad=True)
    joined = torch.cat([kiln.torch.relu(x), torch.zeros_like(x)], 1)
    joined.backward(torch.arange(8.0, device=device).view(2, 4))
    assert x.grad.tolist() == [[0, 1], [4, 5]]


def test_a_gradient_that_is_broadcast(device):
    x = torch.tensor([-1.0, 2.0], device=device, requires_grad=True)
    kiln.torch.relu(x).sum().backward()
    assert x.grad.tolist() == [0, 1]


def layouts(device):
    x = torch.randn(2, 3, 4, 6, device=device)
    channels_last = x.contiguous(memory_format=torch.channels_last)
    return [x, channels_last, x.transpose(0, 3), x[..., ::2], x[:, :1].expand_as(x), x[0, 0, 0, 0]]


def test_results_have_the_strides_of_eager_and_of_fakes(device):
    for x in layouts(device):
        got, want = kiln.torch.silu(x), F.silu(x)
        torch.testing.assert_close(got, want, check_stride=True)
        meta = torch.empty_strided(x.shape, x.stride(), device="meta")
        assert kiln.torch.silu(meta).stride() == got.stride()
        assert_matches(kiln.torch.silu, F.silu, [x.detach().requires_grad_()])


def test_results_are_ordinary_tensors(device):
    y = kiln.torch.relu(torch.ones(4, device=device))
    assert y._base is None
    assert y.resize_(400)[:4].tolist() == [1] * 4


def test_in_place_with_a_negative_slope(device):
    x = torch.tensor([-4.0, 2.0], device=device, requires_grad=True)
    kiln.torch.leaky_relu_(x.clone(), -0.5).sum().backward()
    assert x.grad.tolist() == [-0.5, 1]


def test_in_place_on_a_view_and_on_itself(device):
    def with_kiln(x):
        y = x.clone()
        kiln.torch.relu(y[1:], inplace=True)
        return kiln.torch.silu_mul_(y, y[:])

    def with_pytorch(x):
        y = torch.cat([x[:1], F.relu(x[1:])])
        return F.silu(y) * y

    assert_matches(with_kiln, with_pytorch, [torch.randn(3, 9, device=device, requires_grad=True)])


def test_in_place_refusals(device):
    leaf = torch.full((2,), -1.0, device=device, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        kiln.torch.relu_(leaf)
    with pytest.raises(kiln.Error, match="has no gradient; call the function relu_"):
        torch.ops.kiln.relu_(leaf * 1)
    integers = torch.ones(2, device=device, dtype=torch.int32)
    with pytest.raises(kiln.Error, match="is f32, but the tensor to write it into is i32"):
        kiln.torch.silu_mul_(integers, leaf)
    with pytest.raises(kiln.Error, match="overlap"):
        kiln.torch.relu_(leaf.detach().expand(3, 2))
    assert leaf.tolist() == [-1, -1]
    assert integers.tolist() == [1, 1]


def test_higher_derivatives(device):
    y = x = torch.tensor(1.0, device=device, dtype=torch.float64, requires_grad=True)
    y = kiln.torch.sigmoid(x)
    derivatives = []
    for _ in range(3):
        (y,) = torch.autograd.grad(y, x, create_graph=True)
        derivatives.append(y.item())
    assert derivatives == pytest.approx([0.1966119332, -0.0908577477, -0.0353255805], abs=1e-10)


def test_second_derivatives_of_one_input_among_two(device):
    x = torch.randn(3, 4, device=device, dtype=torch.float64)
    bias = torch.randn(4, device=device, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda bias: kiln.torch.bias_gelu(x, bias), [bias])


def test_it_saves_only_its_inputs(device):
    gate, up = (torch.randn(4, device=device, requires_grad=True) for _ in range(2))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        kiln.torch.silu_mul(gate, up)
    assert [t.data_ptr() for t in saved] == [gate.data_ptr(), up.data_ptr()]


@pytest.mark.parametrize("change", [torch.Tensor.neg_, kiln.torch.tanh_, torch.ops.kiln.tanh_])
@pytest.mark.parametrize("save", [torch.sin, kiln.torch.silu])
def test_a_change_to_a_saved_tensor_is_noticed(save, change, device):
    x = torch.ones(4, device=device, requires_grad=True) * 2
    y = save(x)
    change(x.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_inference_mode(device):
    with torch.inference_mode():
        y = kiln.torch.relu(torch.full((2,), 2.0, device=device, requires_grad=True))
        assert y.is_inference() and not y.requires_grad
        assert kiln.torch.squared_relu_(y).tolist() == [4, 4]
    for in_place in kiln.torch.squared_relu_, torch.ops.kiln.squared_relu_:
        with pytest.raises(RuntimeError, match="outside inference mode"):
            in_place(y)
    assert y.tolist() == [4, 4]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_autocast_gives_the_dtypes_that_pytorch_gives(dtype, device):
    x = torch.randn(2, 3, device=device, dtype=dtype, requires_grad=True)
    weight = torch.ones(3, device=device, dtype=dtype)
    with torch.autocast(device, torch.bfloat16):
        for given in x, x.detach():
            for name in "relu", "gelu", "softplus":
                assert getattr(kiln.torch, name)(given).dtype == getattr(F, name)(given).dtype
            assert kiln.torch.exp(given).dtype == torch.exp(given).dtype
            assert kiln.torch.prelu(given, weight).dtype == F.prelu(given, weight).dtype
        y = kiln.torch.prelu(x, weight)
    assert torch.autograd.grad(y.sum(), x)[0].dtype == dtype


def test_modes_subclasses_and_tracers_see_the_operator():
    seen = []

    class Function(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Dispatch(TorchDispatchMode):
        __torch_dispatch__ = Function.__torch_function__

    class Subclass(torch.Tensor):
        pass

    x = torch.tensor([-1.0, 2.0])
    for mode in Function, Dispatch:
        seen.clear()
        with mode():
            kiln.torch.relu(x)
        assert seen == [torch.ops.kiln.relu.default]
    assert type(kiln.torch.relu(x.as_subclass(Subclass))) is Subclass
    if hasattr(torch.jit, "trace"):
        assert torch.jit.trace(kiln.torch.relu, x)(-x).tolist() == [1, 0]
    assert torch.fx.symbolic_trace(lambda x: kiln.torch.relu(x))(-x).tolist() == [1, 0]
    assert torch.vmap(kiln.torch.relu)(x).tolist() == [0, 2]
    assert kiln.torch.relu(torch._neg_view(x)).tolist() == [1, 0]
    assert kiln.torch.relu_(torch._neg_view(x)).tolist() == [1, 0]


@pytest.mark.parametrize("requires_grad", [False, True])
def test_errors_name_the_argument(requires_grad, device):
    x = torch.ones(2, 3, device=device, requires_grad=requires_grad)
    mistakes = [
        (lambda: kiln.torch.silu_mul(x, x.T), r"'up' has the shape \[3, 2\]"),
        (lambda: kiln.torch.silu_mul(x, x.to("meta")), "'up' is on meta, but 'gate' is on"),
        (lambda: kiln.torch.silu_mul(x, x.cfloat()), "'up' is complex"),
        (lambda: kiln.torch.silu_mul(x, 2), "'up' takes a tensor, not int"),
        (lambda: kiln.torch.silu_mul(x, None), "'up'"),
        (
            lambda: kiln.torch.relu(x.to(torch.float8_e4m3fnuz)),
            "'input' has a dtype that Kiln lacks",
        ),
        (lambda: kiln.torch.relu(x.view([1] * 11 + [2, 3])), "'input' has 13 dimensions"),
        (lambda: kiln.torch.prelu(x, x[:, 0]), "'weight' has the shape"),
        (lambda: kiln.torch.gelu(x, "erf"), "'approximate' is one of 'none', 'tanh', not 'erf'"),
        (lambda: kiln.torch.elu(x, "1"), "elu: 'alpha' takes a number, not str"),
        (lambda: kiln.torch.sum(x, (0, 1)), "sum: 'dim' takes an integer, not tuple"),
        (lambda: kiln.torch.sum(x, 2**64), "sum: 'dim' does not fit in 64 bits"),
        (lambda: kiln.torch.gelu(x, 2), "gelu: 'approximate' is one of 'none', 'tanh', not 2"),
        (lambda: kiln.torch.hardtanh(x, 2, 1), "min_val is above max_val"),
        (lambda: kiln.torch.silu_and_mul(x), "silu_and_mul: 'input' needs an even last dimension"),
    ]
    if device == "cuda":
        mistakes.append(
            (
                lambda: kiln.torch.prelu(x, x[0].cpu()),
                "'weight' is on cpu, but 'input' is on cuda:0",
            )
        )
    for call, message in mistakes:
        with pytest.raises((RuntimeError, TypeError), match=message):
            call()


def test_threads(device):
    x = torch.randn(1000, device=device, dtype=torch.float64)[::3]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for y in pool.map(kiln.torch.mish, [x] * 200):
            torch.testing.assert_close(y, F.mish(x))


def test_a_side_stream(gpu):
    x = torch.zeros(1 << 20, device=gpu)
    kiln.torch.relu(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x.fill_(3)
        assert kiln.torch.relu(x).min().item() == 3


def test_a_graph_replays_the_forward_and_backward(gpu):
    x = torch.zeros(512, 130, device=gpu, dtype=torch.float16)
    bias = torch.zeros(130, device=gpu, dtype=torch.float16, requires_grad=True)
    slope = torch.zeros((), device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = kiln.torch.bias_relu(x, bias)
        (gradient,) = torch.autograd.grad(y, bias, torch.ones_like(y))
        leaked = kiln.torch.leaky_relu_(-x, slope)
    x.fill_(2)
    slope.fill_(0.25)
    graph.replay()
    assert [t.unique().tolist() for t in (y, gradient, leaked)] == [[2], [512], [-0.5]]


def test_outputs_come_from_pytorch_and_so_does_running_out(gpu):
    x = torch.ones(1 << 20, device=gpu)
    before = torch.cuda.memory_allocated()
    y = kiln.torch.relu(x)
    assert torch.cuda.memory_allocated() - before == y.nbytes
    with pytest.raises(torch.OutOfMemoryError):
        kiln.torch.relu(x.expand(1 << 20, -1))


def run_python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_exiting_while_a_daemon_thread_is_in_a_call():
    script = """
import threading, time, kiln, numpy
x = numpy.ones(100_000)
kiln.ops.gelu(x)
threading.Thread(target=lambda: [kiln.ops.gelu(x) is x for _ in range(10**9)], daemon=True).start()
time.sleep(0.1)
print("done")
"""
    assert run_python("-c", script) == "done\n"


@pytest.mark.slow
def test_importing_is_light():
    script = """
import sys, kiln
assert "torch" not in sys.modules and "numpy" not in sys.modules
maps = open("/proc/self/maps").read()
assert "libcuda" not in maps and "libkiln_compiler" not in maps
import torch
before = set(sys.modules)
import kiln.torch
assert not torch.cuda.is_initialized()
print(*[name for name in set(sys.modules) - before if name.startswith(("torch.", "sympy"))])
"""
    assert run_python("-c", script).split() == []


@pytest.mark.slow
@pytest.mark.parametrize("order", [["kiln", "triton"], ["triton", "kiln"]], ids="-".join)
def test_beside_triton(order, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("KILN_CACHE", "0")
    output = run_python(pathlib.Path(__file__).parent / "inputs/beside_triton.py", *order)
    assert output.split() == order


@pytest.mark.slow
def test_the_example_follows_pytorch():
    output = run_python(pathlib.Path(__file__).parents[2] / "examples/swiglu.py")
    rows = [[*map(float, line.split()[1:])] for line in output.splitlines()[1:]]
    assert all(patched_loss == pytest.approx(plain, rel=1e-3) for patched_loss, plain in rows)
    assert rows[-1][0] < rows[0][0] / 4

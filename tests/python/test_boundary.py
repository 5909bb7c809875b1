"""What crosses from Python: tensors that are not what they seem, and numbers of the wrong type."""

import copy
import os
import pickle
import subprocess
import sys
import threading
import time

import numpy
import pytest
import torch

import kiln
import kiln.torch


def test_a_slice_of_a_zero_tensor(mine, device):
    x = torch.randn(5, device=device, requires_grad=True)
    torch.cat([x, kiln.torch.gelu(x)]).sgn().sum().backward()
    assert x.grad.tolist() == [0] * 5

    zeros = torch._efficientzerotensor(8, device=device)[4:]
    for function in mine.reverse, kiln.load(mine._kiln_origin[0]).reverse:
        y = torch.ones(4, device=device)
        function[1](zeros, y, 4)
        assert y.tolist() == [0] * 4
        with pytest.raises(RuntimeError, match=r"read-only|immutable"):
            function[1](y, zeros, 4)


@pytest.mark.parametrize("bytes_left", [0, 20])
def test_a_view_that_has_outlived_its_storage(bytes_left, mine, device):
    whole = torch.ones(8, device=device)
    view, y = whole[4:], torch.ones(4, device=device)
    whole.untyped_storage().resize_(bytes_left)
    for name, call in [
        ("up", lambda: kiln.torch.silu_mul(y, view)),
        ("input", lambda: torch.ops.kiln.softmax(view)),
        ("input", lambda: kiln.ops.relu_(view)),
        ("y", lambda: mine.reverse[1](y, view, 4)),
        ("steps", lambda: mine.add_lists[2]([y, y], [y, view])),
    ]:
        with pytest.raises(kiln.ArgumentError, match=f"'{name}' has no memory") as caught:
            call()
        assert caught.value.argument == name


def test_autograd_notices_a_write_from_the_array_functions(mine_source):
    for write in kiln.ops.relu_, lambda b: kiln.load(mine_source).add_index[1](b, 2):
        b = torch.tensor([-1.0, 2.0], requires_grad=True)
        y = (b * b).sum()
        write(b)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward()
        result = b * 3
        write(result)
        with pytest.raises(RuntimeError, match="have no gradients"):
            result.sum().backward()


def test_an_immutable_array_is_read_but_not_written():
    class Array:
        """It exports as JAX's do, with no flag for being read-only."""

        __module__ = "jaxlib._jax"
        values = numpy.array([-1.0, 2.0])
        __dlpack_device__ = values.__dlpack_device__

        def __dlpack__(self, **options):
            return self.values.__dlpack__()

    assert kiln.ops.relu_mul(numpy.ones(2), Array()).tolist() == [-1, 2]
    with pytest.raises(kiln.ArgumentError, match="'input' is written, but is read-only"):
        kiln.ops.relu_(Array())
    assert Array.values.tolist() == [-1, 2]


@pytest.mark.parametrize("library", ["torch", "numpy"])
def test_no_argument_is_rounded_or_taken_for_its_truth(library, mine_source):
    ops = kiln.torch if library == "torch" else kiln.ops
    mine = (kiln.torch if library == "torch" else kiln).load(mine_source)
    make = torch.tensor if library == "torch" else numpy.array
    x, target = make([[1.0, 2.0], [3.0, 4.0]]), make([0, 1])
    for name, call in [
        ("dim", lambda: ops.sum(x, 0.9)),
        ("dim", lambda: ops.softmax(x, numpy.float32(0.5))),
        ("keepdim", lambda: ops.sum(x, 0, 2)),
        ("keepdim", lambda: ops.max(x, 0, "no")),
        ("ignore_index", lambda: ops.cross_entropy(x, target, 0.5)),
        ("split", lambda: ops.silu_and_mul(x, 7)),
        ("split", lambda: ops.silu_and_mul(x, 70)),
        ("approximate", lambda: ops.gelu(x, 0.5)),
        ("negative_slope", lambda: ops.leaky_relu(x, 1j)),
        ("training", lambda: ops.dropout(x, 0.5, 0.5)),
        ("seed", lambda: ops.dropout(x, 0.5, True, 1.5)),
        ("seed", lambda: ops.dropout(x, 0.5, True, False)),
        ("mode", lambda: mine.combine(x, 1, x, 2)),
        ("negate", lambda: mine.fill_rounded[1](x, 1, "f32", "add", 0.5)),
        ("dtype", lambda: mine.fill_rounded[1](x, 1, "float", "add", True)),
    ]:
        with pytest.raises(kiln.ArgumentError, match=f"'{name}'") as caught:
            call()
        assert caught.value.argument == name
    assert x.tolist() == [[1, 2], [3, 4]]

    assert ops.sum(x, 1.0, 1).tolist() == [[3], [7]]
    assert ops.sum(x, numpy.int64(0), numpy.True_).tolist() == [[4, 6]]
    assert ops.silu_and_mul(x, 1.0).tolist() == ops.silu_and_mul(x, "interleaved").tolist()
    for dtype in "half", "FP16", torch.float16, numpy.float16, numpy.dtype("float16"):
        mine.fill_rounded[1](x, 2049, dtype, 1, 0)
        assert x[0, 0] == 2049  # 2048 + 1
        assert str(ops.from_fp8(x, x, dtype).dtype).endswith("float16")


def test_inplace_is_true_or_false():
    gate, up = torch.tensor([-1.0]), torch.tensor([2.0])
    for wrong in 1.3, 2, "yes", up:
        with pytest.raises(TypeError, match="'inplace' takes True or False"):
            kiln.torch.silu_mul(gate, up, wrong)
    assert gate.tolist() == [-1]
    for flag in True, 1, False, 0, None:
        assert (kiln.torch.silu_mul(gate, up, flag) is gate) == bool(flag)


def test_errors_have_classes(mine):
    x = torch.ones(2)
    with pytest.raises(kiln.KernelError, match="power of two") as mistake:
        mine.axpy[1](x, x, None, 1, 2, 3)
    assert mistake.value.kernel == "axpy"
    with pytest.raises(kiln.ArgumentError, match="'input' must be f16") as bad:
        kiln.torch.softmax(x.int())
    assert pickle.loads(pickle.dumps(bad.value)).argument == "input"
    with pytest.raises(TypeError) as wrong:
        kiln.torch.relu([1.0])
    assert isinstance(wrong.value, kiln.ArgumentError)
    for kind in kiln.KernelError, kiln.ArgumentError, kiln.DeviceError, kiln.InternalError:
        assert issubclass(kind, kiln.Error)


def test_dropout_is_pytorchs(device):
    x = torch.ones(1000, device=device)
    state = torch.get_rng_state if device == "cpu" else torch.cuda.get_rng_state
    before = state()
    assert kiln.torch.dropout(x, 0.5, False) is x
    assert kiln.torch.dropout(x, 0.0) is x
    assert kiln.torch.nn.Dropout().eval()(x) is x
    assert not kiln.torch.dropout(x, 1).any()
    assert torch.equal(state(), before)

    want = kiln.torch.dropout(x, seed=11 - 2**63)
    assert 400 < want.count_nonzero() < 600
    assert torch.equal(kiln.torch.dropout(x, seed=2**63 + 11), want)
    assert kiln.ops.dropout(numpy.ones(1000), seed=2**63 + 11).tolist() == want.tolist()
    columns = torch.ones(1000, 2, device=device)
    kiln.torch.dropout_(columns[:, 0], seed=2**63 + 11)
    assert columns.T.tolist() == [want.tolist(), x.tolist()]

    for requires_grad in False, True:
        y = x.requires_grad_(requires_grad) * 1
        assert kiln.torch.nn.Dropout(inplace=True)(y) is y
        assert set(y.tolist()) == {0, 2}
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_cross_entropy_takes_its_target_as_pytorch_does(device):
    x = torch.randn(4, 200, device=device, requires_grad=True)
    target = torch.tensor([0, 156, 199, 3], dtype=torch.uint8, device=device)
    got = kiln.torch.nn.CrossEntropyLoss()(x, target=target)
    want = torch.nn.CrossEntropyLoss()(x, target=target.long())
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(torch.autograd.grad(got, x), torch.autograd.grad(want, x))


@pytest.mark.slow
def test_a_module_that_holds_a_kernel_is_pickled(mine):
    holder = torch.nn.Module()
    holder.kernel, holder.kernels = mine.add_index, mine
    assert copy.deepcopy(holder).kernel is mine.add_index
    script = (
        "import pickle, sys, torch; holder = pickle.load(sys.stdin.buffer); x = torch.zeros(3);"
        "holder.kernel[1](x, 3); print(holder.kernels.relu(x).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(holder))
    assert output.strip() == b"[100.0, 101.0, 102.0]"


@pytest.mark.slow
def test_each_build_has_its_own_inline_variables(tmp_path):
    source = tmp_path / "capped.cu"
    for limit in 6, 7:
        source.write_text(
            f"#include <kiln/formula.h>\n#include <kiln/maths.h>\n"
            f"inline constexpr double limit = {limit};\n"
            "KILN_ELEMENTWISE(capped, kiln::Value x) { return kiln::minimum(x, limit); }\n"
        )
        assert kiln.load(source).capped(numpy.array([9.0])).tolist() == [limit]


@pytest.mark.slow
def test_compiled_autograd_after_an_eager_forward(device):
    x = torch.randn(3, 8, device=device, requires_grad=True)

    def loss():
        return kiln.torch.layer_norm(kiln.torch.silu_mul(x, x), (8,)).square()[:, 0].sum()

    (want,) = torch.autograd.grad(loss(), x)
    y = loss()
    with torch._dynamo.compiled_autograd._enable(torch.compile(fullgraph=True)):
        y.backward()
    torch.testing.assert_close(x.grad, want)


@pytest.mark.slow
def test_numpy_scalars_under_the_compiler(mine, device):
    def function(x, eps, dim):
        y = kiln.torch.leaky_relu(kiln.torch.layer_norm(x, (4,), eps=eps), eps)
        mine.axpy[1](x, y, None, eps, 4, 4)
        return kiln.torch.softmax(kiln.torch.dropout(y, 0.5, False), dim)

    x = torch.tensor([1.0, 2, 3, 4], device=device)
    compiled = torch.compile(function, fullgraph=True)
    for eps in numpy.float64(0.5), numpy.float64(2):
        torch.testing.assert_close(compiled(x, eps, 0.0), function(x, float(eps), 0))


@pytest.mark.slow
def test_a_fork_while_another_thread_compiles():
    script = """if True:
        import os, threading, time, numpy, kiln
        x = numpy.ones((2, 300))
        threading.Thread(target=kiln.ops.softmax, args=[x], daemon=True).start()
        while not kiln.stats().traces:
            time.sleep(0.001)
        time.sleep(0.01)
        if os.fork() == 0:
            os._exit(int(abs(kiln.ops.softmax(x).sum() - 2) > 1e-9))
        threading.Thread(target=kiln.ops.log_softmax, args=[x], daemon=True).start()
        raise SystemExit(os.wait()[1] != 0)
    """
    environment = {**os.environ, "KILN_CACHE": "0"}
    subprocess.run([sys.executable, "-c", script], env=environment, timeout=120, check=True)


def test_a_call_under_a_green_context_is_in_order(mine, gpu):
    contexts = pytest.importorskip("torch.cuda.green_contexts")
    x = torch.zeros(1 << 20, device=gpu)
    green = contexts.GreenContext.create(num_sms=16, device_id=0)
    green.set_context()
    try:
        for value in range(1, 21):
            torch.cuda._sleep(2_000_000)
            x.fill_(value)
            y = kiln.torch.relu(x)
            mine.axpy[x.numel() // 256](x, y, None, 1, x.numel(), 256)
            assert y.eq(2 * value).all()
    finally:
        green.pop_context()


def test_arrays_of_two_libraries_on_two_streams(mine_source, gpu):
    cupy = pytest.importorskip("cupy")
    axpy = kiln.load(mine_source).axpy
    n = 1 << 20
    tensor, array = torch.zeros(n, device=gpu), cupy.zeros(n, "float32")
    cupys, torchs = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()

    def delay(stream):
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            torch.cuda._sleep(5_000_000)

    for value in range(1, 11):
        torch.cuda.synchronize()
        with cupys, torch.cuda.stream(torchs):
            # Each is written late, read by a launch on the other's stream, and overwritten.
            delay(torchs.cuda_stream)
            tensor.fill_(value)
            got = kiln.ops.relu_mul(cupy.ones(n, "float32"), tensor)
            tensor.fill_(0)
            delay(cupys.ptr)
            array.fill(value)
            axpy[n // 256](tensor.add_(1), array, None, 1, n, 256)
            assert (got == value).all()
            assert (array == value + 1).all()


def test_managed_memory(gpu):
    cupy = pytest.importorskip("cupy")
    x = cupy.ndarray(2, "float32", cupy.cuda.malloc_managed(8))
    x[...] = cupy.array([-1, 2])
    assert kiln.ops.relu(x).tolist() == [0, 2]


def test_a_child_can_load_whenever_it_was_forked():
    held = threading.Event()

    def define_slowly():
        with kiln._definitions.LOCK:
            held.set()
            time.sleep(0.2)

    thread = threading.Thread(target=define_slowly)
    thread.start()
    held.wait()
    child = os.fork()
    if child == 0:
        os._exit(0 if kiln._definitions.LOCK.acquire(timeout=5) else 1)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
def test_a_launch_that_a_tracer_would_drop_is_refused(mine):
    def function(x):
        y = torch.zeros_like(x)
        mine.reverse[1](x, y, 4)
        return y

    with pytest.raises(kiln.Error, match=r"torch\.jit\.trace would drop the launch"):
        torch.jit.trace(function, torch.ones(4))
    with pytest.raises(TypeError, match="integers"):
        mine.reverse[numpy.float32(2.9)](torch.ones(4), torch.ones(4), 4)


def test_dropout_in_place_under_fx_and_vmap():
    layer = kiln.torch.nn.Dropout(inplace=True)
    traced = torch.fx.symbolic_trace(torch.nn.Sequential(layer))
    for function in traced, torch.vmap(layer, randomness="same"):
        x = torch.ones(2, 256)
        function(x)
        assert x.unique().tolist() == [0, 2]
    with pytest.raises(TypeError, match="bogus"):
        kiln.torch.dropout(x, 0.5, False, bogus=1)


def test_a_float_may_be_given_as_any_integer_and_false_as_none():
    x = torch.tensor([-1.0, 2.0])
    assert kiln.torch.leaky_relu(x, 2**70).tolist() == [-(2**70), 2]
    assert kiln.torch.sum(x, 0, None).tolist() == 1


@pytest.mark.slow
def test_a_generic_variant_runs_until_the_background_has_compiled():
    script = """if True:
        import numpy, kiln
        x = numpy.ones((2, 300), numpy.float32)
        first = kiln.ops.softmax(x)
        assert kiln.stats().fallbacks == 1
        kiln.wait_for_compiles()
        assert (kiln.ops.softmax(x) == first).all() and kiln.stats().fallbacks == 1
    """
    environment = {**os.environ, "KILN_CACHE": "0", "KILN_COMPILE_IN_BACKGROUND": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, timeout=120, check=True)


@pytest.mark.slow
def test_warmed_operators_train_when_frozen(tmp_path):
    script = """if True:
        import torch, kiln.torch as K
        def new(*shape, trains=True):
            return torch.randn(shape, requires_grad=trains)
        K.relu(new(8, 100)).sum().backward()
        K.silu_mul(new(8, 100, trains=False), new(8, 100)).sum().backward()
        K.silu_mul(new(8, 1), new(8, 100)).sum().backward()
        K.softmax(new())
        K.linear(new(8, 128), new(100, 128), new(300)[101:201])
        K.cross_entropy(new(8, 10), torch.zeros(8, dtype=torch.int64), label_smoothing=0.1)
    """
    environment = {**os.environ, "KILN_CACHE_DIR": str(tmp_path), "KILN_DEVICE": "cpu"}
    names = ["relu.backward", "silu_mul.backward", "softmax", "linear", "cross_entropy"]
    warm = [
        sys.executable,
        "-m",
        "kiln",
        "cache",
        "warm",
        *names,
        "-D",
        "label_smoothing=0.1,reduction=1",
    ]
    subprocess.run(warm, env=environment, check=True)
    environment["KILN_CACHE_FROZEN"] = "1"
    subprocess.run([sys.executable, "-c", script], env=environment, timeout=120, check=True)

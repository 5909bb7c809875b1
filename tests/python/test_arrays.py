"""NumPy and CuPy arrays."""

import sys

import numpy
import pytest
import torch

import kiln


@pytest.fixture
def xp(device):
    return numpy if device == "cpu" else pytest.importorskip("cupy")


def test_operators_keep_the_library_dtype_and_order(xp):
    x = xp.arange(-12, 12, dtype=xp.float16).reshape(2, 3, 4).transpose(1, 2, 0)
    y = kiln.ops.leaky_relu(x, negative_slope=xp.float32(0.5))
    assert (type(y), y.dtype, y.strides) == (type(x), x.dtype, x.strides)
    assert y.tolist() == xp.where(x > 0, x, x / 2).tolist()
    assert kiln.ops.relu(x[:0]).shape == (0, 4, 2)
    assert kiln.ops.from_fp8(x, xp.ones((), xp.float16), xp.float64).dtype == xp.float64


def test_nothing_is_copied_or_kept(xp):
    x = xp.array([-1, -2, -3, 4])
    view = x[::2]
    references = sys.getrefcount(view)
    assert kiln.ops.relu_(view) is view
    assert x.tolist() == [0, -2, 0, 4]
    assert sys.getrefcount(view) == references


def test_a_users_file(xp, mine_source):
    mine = kiln.load(mine_source)
    x, y = xp.ones(100), xp.ones(100, xp.int32)
    mine.axpy[numpy.int64(2)](x, y, None, 2, numpy.int32(99), BLOCK_SIZE=64)
    assert y.tolist() == [3] * 99 + [1]
    assert mine.sin_cos_sign(-x[:1])[2].tolist() == [False]


def test_the_current_stream_of_cupy(gpu):
    cupy = pytest.importorskip("cupy")
    x = cupy.zeros(1 << 20, cupy.float32)
    kiln.ops.relu(x)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(500_000_000)
        x.fill(3)
        assert kiln.ops.relu(x).get().min() == 3


def test_errors_name_the_argument(mine_source):
    x = numpy.full(4, -1.0)
    frozen = x.view()
    frozen.flags.writeable = False
    assert kiln.ops.relu(frozen).tolist() == [0] * 4
    mistakes = [
        (lambda: kiln.ops.relu_(frozen), "'input' is written, but is read-only"),
        (
            lambda: kiln.load(mine_source).axpy[1](frozen, frozen, None, 1, 4, 4),
            "'y' is written, but",
        ),
        (lambda: kiln.ops.relu(x[::-1]), "'input' has a negative stride"),
        (lambda: kiln.ops.relu_(torch._neg_view(torch.ones(1))), "'input' is a negated view"),
        (lambda: kiln.ops.relu(x.astype(">f8")), "'input' cannot be viewed"),
        (lambda: kiln.ops.relu([1.0]), "'input' takes an array, not list"),
        (lambda: kiln.ops.elu(x, x), "'alpha' takes a number, not ndarray"),
        (lambda: kiln.ops.from_fp8(x, x, complex), "'dtype' needs one of Kiln's dtypes"),
        (lambda: kiln.ops.relu(torch.ones(1)), r"kiln\.torch has the operators for PyTorch"),
    ]
    for call, message in mistakes:
        with pytest.raises((kiln.Error, TypeError), match=message):
            call()
    assert x.tolist() == [-1] * 4

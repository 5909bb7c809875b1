"""The threads that run kernels on the CPU."""

import os
import subprocess
import sys

import pytest
import torch

import kiln.torch


def training_step(threads):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(s, requires_grad=True) for s in [(700, 515), 515, 515])
    y = kiln.torch.layer_norm(kiln.torch.bias_gelu(x, bias), (515,), weight, bias)
    y = kiln.torch.sum(kiln.torch.linear(y, x).flatten(), 0)
    return y, *torch.autograd.grad(y, [x, weight, bias])


def test_results_do_not_depend_on_the_number_of_threads():
    before = torch.get_num_threads()
    try:
        torch.testing.assert_close(training_step(1), training_step(5), rtol=0, atol=0)
    finally:
        torch.set_num_threads(before)


def run(script, **environment):
    prelude = "import os, numpy, kiln\nthreads = lambda: len(os.listdir('/proc/self/task'))\n"
    command = [sys.executable, "-c", f"{prelude}if True:{script}"]
    subprocess.run(command, env=os.environ | environment, timeout=120, check=True)


def test_only_large_calls_start_the_threads_that_are_asked_for():
    script = """
        before = threads()
        kiln.ops.relu(numpy.ones(20_000))
        assert threads() == before
        kiln.ops.relu(numpy.ones(2_000_000))
        assert threads() == before + 2
    """
    run(script, OMP_NUM_THREADS="3")


@pytest.mark.slow
def test_pytorch_shares_its_threads_and_a_forked_child_has_its_own():
    script = """
        import torch, kiln.torch
        torch.set_num_threads(4)
        x = torch.ones(2_000_000) * 2
        before = threads()
        assert kiln.torch.relu(x).sum() == 4_000_000 and threads() == before
        if os.fork() == 0:
            os._exit(int(kiln.torch.relu(x).numpy().sum() != 4_000_000))
        assert os.wait()[1] == 0
        collate = lambda batch: kiln.torch.relu(batch[0])
        loader = torch.utils.data.DataLoader([x], num_workers=1, collate_fn=collate)
        assert next(iter(loader)).sum() == 4_000_000
    """
    run(script)

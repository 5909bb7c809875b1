"""The sample inputs that PyTorch tests its own activations on."""

import functools

import pytest
import torch

import kiln.torch

pytestmark = pytest.mark.slow
NAMES = "relu relu6 leaky_relu prelu threshold hardtanh hardsigmoid hardswish hardshrink softshrink"
NAMES += " logsigmoid tanhshrink softsign softplus elu selu celu silu mish gelu exp sigmoid tanh"


@functools.cache
def op_infos():
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.name.removeprefix("nn.functional."): op for op in op_db if not op.variant_test_name}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", NAMES.split())
def test_samples(name, dtype, device):
    info = op_infos()[name]
    samples = [*info.sample_inputs(device, dtype, requires_grad=True)]
    assert samples
    for plain in samples:
        for sample in plain, plain.noncontiguous():
            arguments = (sample.input, *sample.args)
            tensors = [a for a in arguments if isinstance(a, torch.Tensor) and a.requires_grad]
            got = getattr(kiln.torch, name)(*arguments, **sample.kwargs)
            want = info.op(*arguments, **sample.kwargs)
            torch.testing.assert_close(got, want)
            upstream = torch.randn_like(want)
            torch.testing.assert_close(
                *(torch.autograd.grad(y, tensors, upstream) for y in (got, want))
            )

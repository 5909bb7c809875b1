"""The block formats cross to PyTorch. The C++ tests compare their bits with the specifications."""

import pytest
import torch

import kiln.torch

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def decoded(elements, scales):
    """With PyTorch's own casts, where it has them."""
    if elements.dtype == torch.float4_e2m1fn_x2:
        pairs = elements.view(torch.uint8).long().cpu()
        elements = E2M1[torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)].to(scales.device)
    groups = elements.float().unflatten(-1, (scales.shape[-1], -1))
    return (groups * scales.float()[..., None]).flatten(-2)


@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float8_e4m3fn, 0.06), (torch.float4_e2m1fn_x2, 0.15)], ids=str
)
def test_mx(dtype, error, device):
    x = torch.randn(5, 128, device=device) * torch.logspace(-8, 8, 5, device=device)[:, None]
    elements, scales = kiln.torch.quantise_mx(x, dtype)
    assert (elements.dtype, scales.dtype, scales.shape) == (dtype, torch.float8_e8m0fnu, (5, 4))
    restored = kiln.torch.dequantise_mx(elements, scales, torch.float32)
    assert torch.equal(restored, decoded(elements, scales))
    assert ((restored - x).norm(dim=1) < error * x.norm(dim=1)).all()


def test_nvfp4(device):
    x = 1000 * torch.randn(5, 128, device=device)
    scale = kiln.torch.nvfp4_scale(x, dim=None)
    elements, scales = kiln.torch.quantise_nvfp4(x, scale)
    assert (elements.shape, scales.shape, scales.dtype) == ((5, 64), (5, 8), torch.float8_e4m3fn)
    restored = kiln.torch.dequantise_nvfp4(elements, scales, scale, torch.float32)
    assert torch.equal(restored, decoded(elements, scales) * scale)
    assert (restored - x).norm() < 0.12 * x.norm()


def test_dequantise_undoes_quantise(device):
    elements, scales = kiln.torch.quantise(torch.randn(3, 64, device=device), 16, torch.int8)
    restored = kiln.torch.dequantise(elements, scales, 16, torch.float32)
    assert torch.equal(restored, decoded(elements, scales))


def test_a_dtype_that_pytorch_lacks_is_named():
    with pytest.raises(kiln.Error, match="i4x2"):
        kiln.torch.quantise_mx(torch.zeros(32), "i4x2")


@pytest.mark.slow
def test_under_torch_compile(device):
    def round_trip(x):
        return kiln.torch.dequantise_mx(*kiln.torch.quantise_mx(x, torch.float4_e2m1fn_x2))

    compiled = torch.compile(round_trip, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in (3, 64), (5, 96):
        x = torch.randn(shape, device=device)
        assert torch.equal(compiled(x), round_trip(x))

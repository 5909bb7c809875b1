"""The chains that the schedules were tuned on."""

import torch
import torch.nn.functional as F
from torch import Tensor

from chains.chain import Input, chain


def over_rms(x: Tensor, eps: float) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)


def to_fp8(y: Tensor) -> tuple[Tensor, Tensor]:
    scale = y.abs().amax(-1, keepdim=True) / 448
    return (y / scale).to(torch.float8_e4m3fn), scale


@chain((8192, 4096), (8192, 4096), (4096,), trains=False)
def add_norm_to_fp8(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    total = x + residual
    return *to_fp8(over_rms(total.float(), 1e-6) * weight), total


@chain((8192, 7168), (8192, 7168), trains=False)
def gated_to_fp8(gate: Tensor, up: Tensor) -> tuple[Tensor, ...]:
    quantised, scale = to_fp8((F.silu(gate.float()) * up).unflatten(-1, (-1, 128)))
    return quantised.flatten(-2), scale.squeeze(-1)


@chain((8, 16, 512, 512), Input((8, 1, 512, 512), trains=False))
def attention_softmax(x: Tensor, mask: Tensor) -> Tensor:
    return F.softmax(x.float() * 0.125 + mask, -1).to(x.dtype)


@chain((8, 4096, 1152), (8, 1, 1152), (8, 1, 1152))
def adaptive_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    y = F.layer_norm(x.float(), x.shape[-1:], eps=1e-6)
    return (y * (1 + scale.float()) + shift).to(x.dtype)


@chain((8192, 3584), (8192, 3584), (3584,))
def post_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
    return (residual + over_rms(x.float(), 1e-6) * (1 + weight.float())).to(x.dtype)


@chain((8192, 32, 128), (128,))
def head_norm(x: Tensor, weight: Tensor) -> Tensor:
    return (over_rms(x.float(), 1e-6) * weight).to(x.dtype)


@chain((8192, 5120), (8192, 5120), (5120,))
def gated_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    return (over_rms(x * F.silu(gate.float()), 1e-5) * weight).to(x.dtype)


@chain((32768, 1024), (1024,), (1024,))
def norm_then_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = F.layer_norm(x.float(), x.shape[-1:], weight.float(), bias.float())
    return F.gelu(y, approximate="tanh").to(x.dtype)


@chain((65536, 768), (65536, 768))
def cosine(a: Tensor, b: Tensor) -> Tensor:
    p, q = a.float(), b.float()
    squares = p.square().sum(-1, keepdim=True) * q.square().sum(-1, keepdim=True)
    return ((p * q).sum(-1, keepdim=True) * squares.rsqrt()).to(a.dtype)


@chain((2048, 32000), Input((2048, 1), trains=False, classes=32000))
def z_loss(x: Tensor, target: Tensor) -> Tensor:
    z = x.float().logsumexp(-1, keepdim=True)
    return z - x.gather(-1, target) + 1e-4 * z * z


@chain((2048, 32000), Input((2048, 32000), trains=False))
def distillation(student: Tensor, teacher: Tensor) -> Tensor:
    log_p = F.log_softmax(teacher.float(), -1)
    return (log_p.exp() * (log_p - F.log_softmax(student.float(), -1))).sum(-1, keepdim=True)


@chain((64, 192, 56, 56), (192, 1, 1), (192, 1, 1), dim=1)
def channel_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    variance, mean = torch.var_mean(x.float(), 1, correction=0, keepdim=True)
    return ((x - mean) * torch.rsqrt(variance + 1e-6) * weight + bias).to(x.dtype)

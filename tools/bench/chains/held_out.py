"""These chains were written by a model after the tuning, with no sight of the schedules."""

import torch
import torch.nn.functional as F
from torch import Tensor

from chains.chain import Input, chain


@chain((64, 512, 1024), (1024,), (64, 512, 1024), (1024,), (1024,))
def bias_residual_norm(
    x: Tensor, bias: Tensor, residual: Tensor, weight: Tensor, shift: Tensor
) -> Tensor:
    """The end of each sublayer of BERT-large."""
    y = x.float() + bias + residual
    return F.layer_norm(y, x.shape[-1:], weight.float(), shift.float(), 1e-12).to(x.dtype)


@chain((32, 32, 10, 64, 64), (32, 32, 10, 1, 1), (32, 10, 1, 1), (32, 10, 1, 1), dim=(2, 3, 4))
def timestep_group_norm(x: Tensor, timestep: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """The middle of a residual block in Stable Diffusion's U-Net: 320 channels in 32 groups."""
    y = (x.float() + timestep).flatten(1, 2)
    y = F.group_norm(y, x.shape[1], weight.float().flatten(), bias.float().flatten(), 1e-5)
    return F.silu(y).view_as(x).to(x.dtype)


@chain((384, 151936), Input((384, 1), trains=False, classes=151936))
def log_prob_and_entropy(x: Tensor, token: Tensor) -> tuple[Tensor, ...]:
    """What PPO and GRPO take from a policy's logits, at a temperature, with Qwen's vocabulary."""
    log_p = F.log_softmax(x.float() / 0.7, -1)
    return log_p.gather(-1, token), -(log_p.exp() * log_p).sum(-1, keepdim=True)


@chain((4096, 8, 2048), (4096, 8, 1), (4096, 1, 2048), dim=1)
def combine_experts(experts: Tensor, router: Tensor, residual: Tensor) -> Tensor:
    """Mixes the outputs of each token's 8 chosen experts, as in Qwen3-30B-A3B."""
    gate = F.softmax(router.float(), 1)
    return (residual + (gate * experts).sum(1, keepdim=True)).to(experts.dtype)


@chain((128, 384, 768), Input((128, 384, 1), trains=False, classes=2), dim=1)
def masked_mean_pool(x: Tensor, mask: Tensor) -> Tensor:
    """A passage's embedding from its tokens', as in the retriever all-mpnet-base-v2."""
    count = mask.sum(1, keepdim=True).clamp(min=1)
    return ((x.float() * mask).sum(1, keepdim=True) / count).to(x.dtype)


@chain((128, 1536, 200), (128, 1536, 200))
def attentive_statistics(x: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
    """The pooling over 2 seconds of frames in the speaker model ECAPA-TDNN."""
    frames, attention = x.float(), F.softmax(scores.float(), -1)
    centre = (attention * frames).sum(-1, keepdim=True)
    variance = (attention * (frames - centre).square()).sum(-1, keepdim=True)
    return centre.to(x.dtype), torch.sqrt(variance.clamp(min=1e-12)).to(x.dtype)

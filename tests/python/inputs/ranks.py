"""What each of two ranks checks under torchrun."""

import copy
import pathlib

import families
import torch
import torch.distributed as dist
from references import CASES
from torch.distributed.checkpoint.state_dict import (
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode

import kiln.torch

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(0)
mine = kiln.torch.load(pathlib.Path(__file__).parent / "mine.cpp")


def spread(tensor, dim):
    placement = Replicate() if dim is None else Shard(dim)
    spread = distribute_tensor(tensor.detach().clone(), mesh, [placement], src_data_rank=None)
    return spread.requires_grad_(tensor.requires_grad)


def check_without_gathering(function, tensors, dims, *arguments):
    """Gives the placements of the result and of the gradients."""
    want = [function(*tensors, *arguments)]
    parts = [*map(spread, tensors, dims)]
    with CommDebugMode() as traffic:
        got = [function(*parts, *arguments)]
        if want[0].requires_grad:
            want += torch.autograd.grad(want[0], tensors, want[0])
            got += torch.autograd.grad(got[0], parts, got[0])
    assert traffic.get_total_counts() == 0, function
    for actual, expected in zip(got, want, strict=True):
        torch.testing.assert_close(actual.float().full_tensor(), expected.float())
    return [result.placements[0] for result in got]


def check_dtensors():
    # Three rows do not split evenly.
    for case in CASES:
        if case.name in ("dropout", "cross_entropy"):
            continue
        tensors = case.tensors("cpu")
        dims = [0 if tensor.dim() == 3 else None for tensor in tensors]
        placement = check_without_gathering(case.function, tensors, dims, *case.arguments)[0]
        # The two results of add_rms_norm are stacked.
        assert placement == Shard(1 if case.name == "add_rms_norm" else 0), case

    x, y, bias, weight = (torch.randn(s, requires_grad=True) for s in [(3, 4, 6), (3, 4, 6), 6, 4])
    assert check_without_gathering(kiln.torch.bias_gelu, [x, bias], [1, None])[2] == Partial()
    assert check_without_gathering(kiln.torch.bias_gelu, [x, bias], [2, 0])[2] == Shard(0)
    assert check_without_gathering(kiln.torch.prelu, [x, weight], [1, 0])[2] == Shard(0)
    assert check_without_gathering(mine.tanh_gate, [x, y], [2, 2]) == [Shard(2)] * 3
    compiled = torch.compile(
        lambda g, u: kiln.torch.silu_mul(g, u), fullgraph=True, backend="aot_eager"
    )
    torch.testing.assert_close(
        compiled(spread(x, 1), spread(y, 1)).full_tensor(), kiln.torch.silu_mul(x, y)
    )
    for target in x, x.detach():
        check_without_gathering(lambda x: kiln.torch.leaky_relu_(x.clone(), 0.5), [target], [2])

    # A formula that reduces may be split along any other dimension, and is gathered along its own.
    assert check_without_gathering(kiln.torch.gemma_rms_norm, [x, bias], [1, None])[2] == Partial()
    assert check_without_gathering(kiln.torch.l2_normalise, [x], [2], 1e-12, (0, 1))[0] == Shard(2)
    for dim in 1, 2:
        parts = kiln.torch.quantise(spread(x.detach(), dim), 3, torch.int8)
        for part, whole in zip(parts, kiln.torch.quantise(x.detach(), 3, torch.int8), strict=True):
            assert torch.equal(part.full_tensor(), whole)

    assert check_without_gathering(kiln.torch.sum, [x.detach()], [1], 1)[0] == Partial()
    target = torch.arange(18).remainder(4).view(3, 6)
    for reduction in "sum", "mean":
        loss = kiln.torch.cross_entropy(spread(x, 0), spread(target, 0), reduction=reduction)
        torch.testing.assert_close(
            loss.full_tensor(), kiln.torch.cross_entropy(x, target, reduction=reduction)
        )
    dropped = kiln.torch.dropout(spread(x, 0), seed=3)
    assert torch.equal(dropped.full_tensor(), kiln.torch.dropout(x, seed=3))
    ones, seed = spread(torch.ones(2, 64), 0), spread(torch.tensor(5), None)
    torch.ops.kiln.dropout(ones, 0.5, False, seed)
    first, second = torch.ops.kiln.dropout(ones, 0.5, True, seed).full_tensor()
    assert not torch.equal(first, second), "the shards have one mask"

    # The halves of a row, and the terms of a sum, must come together first.
    torch.testing.assert_close(
        kiln.torch.silu_and_mul(spread(x, 2)).full_tensor(), kiln.torch.silu_and_mul(x)
    )
    total = spread(x, 0).sum(0)
    assert total.placements == (Partial(),)
    torch.testing.assert_close(kiln.torch.relu(total).full_tensor(), x.sum(0).relu())


def check_data_parallel(wrap):
    nn = kiln.torch.nn
    whole = torch.nn.Sequential(
        torch.nn.Linear(6, 16), nn.SiLUAndMul(), nn.PReLU(8), torch.nn.Linear(8, 2)
    )
    parallel = wrap(copy.deepcopy(whole))
    optimisers = [torch.optim.SGD(model.parameters(), 0.1) for model in (whole, parallel)]
    for batch in torch.randn(3, 10, 6):
        whole(batch).square().mean().backward()
        parallel(batch.chunk(2)[dist.get_rank()]).square().mean().backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    for got, want in zip(parallel.parameters(), whole.parameters(), strict=True):
        torch.testing.assert_close(got.full_tensor() if hasattr(got, "full_tensor") else got, want)


def check_patched_model(wrap):
    whole, parallel = families.plain_and_patched("Llama")
    parallel = wrap(parallel)
    kinds = torch.optim.AdamW, kiln.torch.optim.AdamW
    clips = torch.nn.utils.clip_grad_norm_, kiln.torch.optim.clip_grad_norm_
    models = whole, parallel
    optimisers = [
        kind(m.parameters(), 0.01, eps=0.01) for kind, m in zip(kinds, models, strict=True)
    ]
    for ids in torch.randint(2, families.VOCABULARY, (3, 4, 6)):
        parts = ids, ids.chunk(2)[dist.get_rank()]
        for model, part, clip, optimiser in zip(models, parts, clips, optimisers, strict=True):
            model(input_ids=part, labels=part).loss.backward()
            clip(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        if wrap is shard_layers:
            set_optimizer_state_dict(
                parallel, optimisers[1], get_optimizer_state_dict(parallel, optimisers[1])
            )
    for got, want in zip(parallel.parameters(), whole.parameters(), strict=True):
        families.assert_close(got.full_tensor() if hasattr(got, "full_tensor") else got, want)


def shard_layers(model):
    for layer in model.model.layers:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def shard_the_head_too(model):
    fully_shard(model.lm_head, mesh=mesh)
    return shard_layers(model)


def check_flat_parameters():
    whole, parallel = families.plain_and_patched("Qwen2")
    policy = ModuleWrapPolicy([type(parallel.model.layers[0])])
    parallel = FSDP(
        parallel, auto_wrap_policy=policy, device_id=torch.device("cpu"), use_orig_params=True
    )
    optimisers = (
        torch.optim.SGD(whole.parameters(), 0.1),
        kiln.torch.optim.SGD(parallel.parameters(), 0.1),
    )
    batches = torch.randint(2, families.VOCABULARY, (3, 4, 6))
    for ids in batches:
        for model, part, optimiser in zip(
            (whole, parallel), (ids, ids.chunk(2)[dist.get_rank()]), optimisers, strict=True
        ):
            model(input_ids=part, labels=part).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
    families.assert_close(*(model(batches[0]).logits for model in (parallel, whole)))


check_flat_parameters()
for wrapper in torch.nn.parallel.DistributedDataParallel, shard_layers, shard_the_head_too:
    check_patched_model(wrapper)
check_dtensors()
check_data_parallel(torch.nn.parallel.DistributedDataParallel)
check_data_parallel(lambda model: fully_shard(model, mesh=mesh))
dist.barrier()
dist.destroy_process_group()
print("finished")

"""Small random models of the families that `patch` knows."""

import copy

import torch
import transformers

import kiln.torch

VOCABULARY = 53
SIZES = {
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": VOCABULARY,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
    "initializer_range": 0.2,
}
GEMMA = {"head_dim": 8, "sliding_window": 4, "final_logit_softcapping": 3.0}
FAMILIES = {
    "Llama": {},
    "Mistral": {"sliding_window": 4},
    "Qwen2": {"tie_word_embeddings": True},
    "Qwen3": {"head_dim": 8},
    "Gemma2": GEMMA,
    "Gemma3Text": GEMMA,
    "Phi3": {"partial_rotary_factor": 0.5},
}


def plain_and_patched(family, device="cpu", **options):
    config = getattr(transformers, f"{family}Config")(**SIZES | FAMILIES[family] | options)
    plain = transformers.AutoModelForCausalLM.from_config(config).to(device)
    for name, parameter in plain.named_parameters():
        if "norm" in name:
            parameter.data += torch.rand_like(parameter) / 2
    patched = copy.deepcopy(plain)
    assert not kiln.torch.patch(patched).skipped
    return plain, patched


def padded_batch(device="cpu"):
    ids = torch.randint(2, VOCABULARY, (3, 7), device=device)
    mask = torch.ones_like(ids)
    mask[0, 5:] = mask[1, 6:] = 0
    return {"input_ids": ids * mask, "attention_mask": mask, "labels": ids.where(mask == 1, -100)}


def step(model, batch):
    """The loss and each gradient."""
    model.zero_grad()
    loss = model(**batch).loss
    loss.backward()
    return [loss, *[p.grad for p in model.parameters() if p.requires_grad]]


def assert_close(got, want):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=2e-5)

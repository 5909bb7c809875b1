"""examples/llama.cpp against `transformers`, on small random models."""

import json
import os
import pathlib
import subprocess

import pytest
import torch
import transformers

import kiln

pytestmark = pytest.mark.slow
PROGRAM = pathlib.Path(kiln.__file__).parent / "bin/example_llama"
PROMPT = [5, 17, 3, 96, 40]


def save_model(folder, dtype=torch.float32, **changes):
    sizes = {"hidden_size": 48, "intermediate_size": 100, "num_attention_heads": 6}
    config = transformers.LlamaConfig(
        vocab_size=97, num_hidden_layers=2, initializer_range=0.2, **sizes, **changes
    )
    model = transformers.LlamaForCausalLM(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder, max_shard_size="100KB")
    return transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)


def run(folder, prompt, *rest, device="cpu"):
    return subprocess.run(
        [PROGRAM, folder, " ".join(map(str, prompt)), *rest],
        capture_output=True,
        text=True,
        env={**os.environ, "KILN_DEVICE": device},
        check=False,
    )


@pytest.mark.parametrize(
    ("dtype", "tolerance", "changes"),
    [
        (torch.float32, 1e-4, {"num_key_value_heads": 2, "rope_theta": 500.0}),
        (torch.float32, 1e-4, {"head_dim": 16, "attention_bias": True, "mlp_bias": True}),
        (torch.bfloat16, 0.2, {"num_key_value_heads": 3, "tie_word_embeddings": True}),
    ],
)
def test_logits_and_tokens(dtype, tolerance, changes, device, tmp_path):
    model = save_model(tmp_path, dtype, **changes)
    done = run(tmp_path, PROMPT, "7", tmp_path / "logits.json", device=device)
    assert done.returncode == 0, done.stderr
    tokens = torch.tensor([*map(int, done.stdout.split())])
    logits = torch.tensor(json.loads((tmp_path / "logits.json").read_text())).view(11, -1)
    assert tokens.tolist() == PROMPT + logits[4:].argmax(-1).tolist()
    want = model(tokens[None, :-1]).logits[0]
    assert want.std() > 1
    torch.testing.assert_close(logits, want, rtol=0, atol=tolerance)


def test_bad_input_is_named(tmp_path):
    assert "no config.json" in run(tmp_path, PROMPT, "1").stderr
    save_model(tmp_path)
    assert "no token 97" in run(tmp_path, [97], "1").stderr
    assert "token ids" in run(tmp_path, ["Hello"], "1").stderr
    assert "positive integer" in run(tmp_path, PROMPT, "0").stderr
    shard = next(tmp_path.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-1])
    assert "ends within" in run(tmp_path, PROMPT, "1").stderr
    save_model(tmp_path, rope_parameters={"rope_type": "linear", "factor": 2.0})
    assert "not scaled" in run(tmp_path, PROMPT, "1").stderr

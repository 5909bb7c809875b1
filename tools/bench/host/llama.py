"""The tokens a second of examples/llama.cpp and of `transformers`, on one random model."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import report
import torch
import transformers

import kiln

PROGRAM = Path(kiln.__file__).parent / "bin/example_llama"
TOKENS = 48
# The widths of Llama 3.2 1B, with fewer layers and words.
SIZES: dict[str, Any] = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 2,
    "vocab_size": 16000,
}


def tokens_a_second(model: Any) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        command = [str(PROGRAM), folder, "1", str(TOKENS)]
        environment = os.environ | {"KILN_DEVICE": "cpu"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    kiln_rate = float(re.findall(r"([0-9.]+) tokens a second", done.stderr)[0])
    for count in 2, TOKENS:
        start = time.perf_counter()
        model.generate(
            torch.tensor([[1]]), min_new_tokens=count, max_new_tokens=count, do_sample=False
        )
    return [kiln_rate, TOKENS / (time.perf_counter() - start)]


def table() -> str:
    library: Any = transformers
    library.utils.logging.disable_progress_bar()
    model = library.AutoModelForCausalLM.from_config(transformers.LlamaConfig(**SIZES))
    lines = [
        [dtype, *map(report.figure, tokens_a_second(model.to(getattr(torch, dtype))))]
        for dtype in ("float32", "bfloat16")
    ]
    return report.table(["dtype", "Kiln", "`transformers`"], lines)

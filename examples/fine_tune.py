"""Fine-tunes a language model twice, with and without `kiln.torch.patch`, and plots both losses.

By default the model is a small random Llama that reads bytes, and the text is Kiln's README.
"""

import argparse
import copy
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import torch
import transformers

import kiln.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LENGTH = 32


def model_and_tokens(name: str | None, text: str) -> tuple[Any, torch.Tensor]:
    if name is not None:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        return model, torch.tensor(tokenizer(text).input_ids)
    sizes: dict[str, Any] = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 256}
    config = transformers.LlamaConfig(num_hidden_layers=2, num_attention_heads=4, **sizes)
    return transformers.LlamaForCausalLM(config), torch.tensor([*text.encode()])


def train(model: Any, optimiser: torch.optim.Optimizer, batches: torch.Tensor) -> list[float]:
    losses = []
    for ids in batches:
        loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a pretrained one, such as HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--text", type=Path, default=Path(__file__).parents[1] / "README.md")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--plot", type=Path, default=Path("losses.png"))
    arguments = parser.parse_args()

    torch.manual_seed(0)
    plain, tokens = model_and_tokens(arguments.model, arguments.text.read_text("utf-8"))
    if len(tokens) <= LENGTH:
        parser.error(f"{arguments.text} has {len(tokens)} tokens, but needs more than {LENGTH}")
    starts = torch.randint(len(tokens) - LENGTH, (arguments.steps, 4, 1))
    batches = tokens[starts + torch.arange(LENGTH)].to(DEVICE)
    patched = copy.deepcopy(plain.to(DEVICE).train())
    print(kiln.torch.patch(patched))

    rate = 3e-3 if arguments.model is None else 5e-5
    losses = {
        "PyTorch": train(plain, torch.optim.AdamW(plain.parameters(), rate), batches),
        "Kiln": train(patched, kiln.torch.optim.AdamW(patched.parameters(), rate), batches),
    }
    print("step", *losses)
    for step in range(0, arguments.steps, max(arguments.steps // 10, 1)):
        print(step, *[f"{curve[step]:.4f}" for curve in losses.values()])
    for (name, curve), style in zip(losses.items(), ("-", "--"), strict=True):
        plt.plot(curve, style, label=name)
    plt.gca().set(xlabel="step", ylabel="loss")
    plt.legend()
    plt.savefig(arguments.plot)


if __name__ == "__main__":
    main()

"""Trains a small SwiGLU network twice, with Kiln's operator and in plain PyTorch."""

from collections.abc import Callable

import torch

import kiln.torch

Gate = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class SwiGLU(torch.nn.Module):
    def __init__(self, width: int, hidden: int, gate: Gate) -> None:
        super().__init__()
        self.to_gate = torch.nn.Linear(width, hidden)
        self.to_up = torch.nn.Linear(width, hidden)
        self.down = torch.nn.Linear(hidden, width)
        self.gate = gate

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.down(self.gate(self.to_gate(x), self.to_up(x)))
        return y


def train(gate: Gate) -> list[float]:
    torch.manual_seed(0)
    network = SwiGLU(16, 64, gate).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    losses = []
    for _ in range(201):
        x = torch.randn(256, 16, device=DEVICE)
        loss = torch.nn.functional.mse_loss(network(x), x * x.roll(1, -1))
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    fused = train(kiln.torch.silu_mul)
    plain = train(lambda gate, up: torch.nn.functional.silu(gate) * up)
    print("step      Kiln   PyTorch")
    for step in range(0, len(fused), 25):
        print(f"{step:4} {fused[step]:9.6f} {plain[step]:9.6f}")

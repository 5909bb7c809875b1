"""Lesson 6: PyTorch. docs/lessons/6_pytorch.md explains it."""

import pathlib
from collections.abc import Callable

import torch

import kiln.torch

LESSONS = pathlib.Path(__file__).parent
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

formulas = kiln.torch.load(LESSONS / "3_formula.cpp")


def plain_serf(x: torch.Tensor, beta: float = 1.0) -> torch.Tensor:
    return x * torch.erf(torch.nn.functional.softplus(beta * x))


def compare_gradients() -> None:
    x = torch.randn(4, 100, device=DEVICE, requires_grad=True)
    y = formulas.serf(x, beta=2.0)
    expected = plain_serf(x, beta=2.0)
    torch.testing.assert_close(y, expected)
    (gradient,) = torch.autograd.grad(y.sum(), x)
    (expected_gradient,) = torch.autograd.grad(expected.sum(), x)
    torch.testing.assert_close(gradient, expected_gradient)
    print("serf and its gradient match PyTorch's")


def train(activation: Callable[[torch.Tensor], torch.Tensor]) -> float:
    """Fits a sine with a small network, and returns the last loss."""
    torch.manual_seed(0)
    first, last = torch.nn.Linear(1, 32).to(DEVICE), torch.nn.Linear(32, 1).to(DEVICE)
    optimiser = torch.optim.SGD([*first.parameters(), *last.parameters()], lr=0.02)
    x = torch.linspace(-3, 3, 256, device=DEVICE).unsqueeze(1)
    for _ in range(200):
        loss = torch.nn.functional.mse_loss(last(activation(first(x))), torch.sin(x))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return loss.item()


def compare_training() -> None:
    fused_loss = train(formulas.nn.Serf())
    plain_loss = train(plain_serf)
    torch.testing.assert_close(fused_loss, plain_loss, rtol=1e-3, atol=0)
    print(f"the loss is {fused_loss:.3f} with Kiln, and {plain_loss:.3f} with PyTorch")


def launch_a_block_kernel() -> None:
    kernels = kiln.torch.load(LESSONS / "1_first_kernel.cpp")
    n = 1000
    x, y = torch.randn(n, device=DEVICE), torch.randn(n, device=DEVICE)
    out = torch.empty_like(x)
    kernels.axpy[kiln.cdiv(n, 256)](x, y, out, n, 0.5, BLOCK_SIZE=256)
    torch.testing.assert_close(out, 0.5 * x + y)
    print("axpy matches PyTorch's")


if __name__ == "__main__":
    torch.manual_seed(0)
    compare_gradients()
    compare_training()
    launch_a_block_kernel()

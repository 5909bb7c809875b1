"""Each operator of the library as a PyTorch user writes it, with Kiln's default arguments."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F

Function = Callable[..., torch.Tensor]

# Each is a function of its own, as torch.compile keeps its results by code object.
ELEMENTWISE: dict[str, Function] = {
    "relu": lambda x: F.relu(x),
    "relu6": lambda x: F.relu6(x),
    "leaky_relu": lambda x: F.leaky_relu(x),
    "squared_relu": lambda x: F.relu(x).square(),
    "threshold": lambda x: F.threshold(x, 0.75, 0.75),
    "hardtanh": lambda x: F.hardtanh(x),
    "hardsigmoid": lambda x: F.hardsigmoid(x),
    "hardswish": lambda x: F.hardswish(x),
    "hardshrink": lambda x: F.hardshrink(x),
    "softshrink": lambda x: F.softshrink(x),
    "exp": lambda x: torch.exp(x),
    "sigmoid": lambda x: torch.sigmoid(x),
    "logsigmoid": lambda x: F.logsigmoid(x),
    "tanh": lambda x: torch.tanh(x),
    "tanhshrink": lambda x: F.tanhshrink(x),
    "softsign": lambda x: F.softsign(x),
    "softplus": lambda x: F.softplus(x),
    "elu": lambda x: F.elu(x),
    "selu": lambda x: F.selu(x),
    "celu": lambda x: F.celu(x),
    "silu": lambda x: F.silu(x),
    "swish": lambda x: F.silu(x),
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
    "mish": lambda x: F.mish(x),
    "gelu": lambda x: F.gelu(x),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu_mul": lambda gate, up: F.silu(gate) * up,
    "gelu_mul": lambda gate, up: F.gelu(gate) * up,
    "relu_mul": lambda gate, up: F.relu(gate) * up,
    "clamped_swiglu": lambda gate, up: clamped_swiglu(torch.sigmoid, gate, up),
}
# The second tensor of these is broadcast.
BROADCASTING: dict[str, Function] = {
    "prelu": lambda x, weight: F.prelu(x, weight),
    "bias_relu": lambda x, bias: F.relu(x + bias),
    "bias_gelu": lambda x, bias: F.gelu(x + bias),
    "bias_silu": lambda x, bias: F.silu(x + bias),
}


def clamped_swiglu(sigmoid: Function, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    gate = gate.clamp(max=7)
    return gate * sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)


def exact_sigmoid(x: torch.Tensor) -> torch.Tensor:
    return F.logsigmoid(x).exp()


def exact_tanh(x: torch.Tensor) -> torch.Tensor:
    return torch.where(x.abs() < 1, x.tanh(), x.sign() * (1 - 2 * exact_sigmoid(-2 * x.abs())))


def exact_silu(x: torch.Tensor) -> torch.Tensor:
    return x * exact_sigmoid(x)


def exact_gelu(x: torch.Tensor) -> torch.Tensor:
    return x / 2 * torch.erfc(-x / math.sqrt(2))


# Where PyTorch's own function or its gradient cancels even in f64, forms that do not.
EXACT: dict[str, Function] = {
    "sigmoid": exact_sigmoid,
    "tanh": exact_tanh,
    "tanhshrink": lambda x: torch.where(
        x.abs() < 0.01, x**3 / 3 - 2 * x**5 / 15 + 17 * x**7 / 315, x - x.tanh()
    ),
    "softsign": lambda x: torch.where(
        x.abs() < 1, F.softsign(x), x.sign() * (1 - 1 / (1 + x.abs()))
    ),
    # PyTorch's gradient has 1/6 as an f32 in every dtype.
    "hardsigmoid": lambda x: F.relu6(x + 3) / 6,
    "silu": exact_silu,
    "swish": exact_silu,
    "quick_gelu": lambda x: x * exact_sigmoid(1.702 * x),
    "mish": lambda x: x * exact_tanh(-F.logsigmoid(-x)),
    "gelu": exact_gelu,
    "gelu_tanh": lambda x: x * exact_sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "silu_mul": lambda gate, up: exact_silu(gate) * up,
    "gelu_mul": lambda gate, up: exact_gelu(gate) * up,
    "clamped_swiglu": lambda gate, up: clamped_swiglu(exact_sigmoid, gate, up),
    "bias_gelu": lambda x, bias: exact_gelu(x + bias),
    "bias_silu": lambda x, bias: exact_silu(x + bias),
}

"""Products that are not of 16 bits or not of a round shape, and attention."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import timing
import torch
import triton_products

import kiln.torch

Call = Callable[[], torch.Tensor]
LAUNCHES = 4


class Product(NamedTuple):
    label: str
    dtype: torch.dtype
    size: tuple[int, int, int]
    # Whether the second operand is a weight, which is contiguous along K.
    is_linear: bool
    # The error that is allowed, as a share of the largest result.
    tolerance: float
    precision: Literal["ieee", "tf32"] = "ieee"


PRODUCTS = [
    Product("f32 matmul", torch.float32, (1024, 1024, 1024), False, 1e-5),
    Product("f32 matmul", torch.float32, (4096, 4096, 4096), False, 1e-5),
    Product("f32 linear", torch.float32, (4096, 4096, 4096), True, 1e-5),
    Product("TF32 linear", torch.float32, (4096, 4096, 4096), True, 2e-3, "tf32"),
    Product("i8 linear", torch.int8, (4096, 4096, 4096), True, 0),
    Product("f16 linear", torch.float16, (4099, 4099, 4099), True, 1e-3),
    Product("f16 linear", torch.float16, (16, 8192, 8192), True, 1e-3),
    Product("f16 linear", torch.float16, (256, 256, 65536), True, 1e-3),
]


def check_and_time(
    calls: Mapping[str, Call], want: torch.Tensor, tolerance: float
) -> dict[str, float]:
    for call in calls.values():
        bound = tolerance * want.abs().max().item()
        torch.testing.assert_close(call().double(), want.double(), rtol=0, atol=bound)

    def launch(call: Call, index: int) -> object:
        return call()

    launches = {name: functools.partial(launch, call) for name, call in calls.items()}
    return timing.microseconds(launches, LAUNCHES)


def measure_product(product: Product) -> dict[str, float]:
    m, n, k = product.size
    scale = 1 if product.dtype.is_floating_point else 16
    a, b = (
        (torch.randn(shape, device="cuda") * scale).to(product.dtype)
        for shape in ((m, k), (n, k) if product.is_linear else (k, n))
    )
    b = b.T if product.is_linear else b
    torch.backends.cuda.matmul.allow_tf32 = product.precision == "tf32"
    calls: dict[str, Call] = {
        "Kiln": lambda: kiln.torch.matmul(a, b, precision=product.precision),
        "Triton": lambda: triton_products.matmul(a, b, product.precision),
        "PyTorch": lambda: a @ b if a.is_floating_point() else torch._int_mm(a, b),
    }
    return check_and_time(calls, a.double() @ b.double(), product.tolerance)


def measure_attention(heads: int, length: int, head_size: int) -> dict[str, float]:
    """Kiln's and Triton's kernels are each at the best of the same block sizes."""
    example = Path(__file__).resolve().parents[2] / "examples/attention.h"
    kernels = {"Kiln": kiln.torch.load(example).causal_attention, "Triton": triton_products.attend}
    q, k, v = torch.randn(3, heads, length, head_size, device="cuda", dtype=torch.float16)

    def attend(name: str, rows: int, columns: int, warps: int) -> torch.Tensor:
        out = torch.empty_like(q)
        sizes = heads, length, q.stride(0), head_size**-0.5, head_size, rows, columns
        kernels[name][length // rows, heads](q, k, v, out, *sizes, num_warps=warps)
        return out

    def reference() -> torch.Tensor:
        attention = torch.nn.functional.scaled_dot_product_attention
        return attention(q[None], k[None], v[None], is_causal=True)[0]

    calls: dict[str, Call] = {
        f"{name} {blocks}": functools.partial(attend, name, *blocks)
        for name in kernels
        for blocks in [(64, 64, 4), (128, 64, 4), (128, 64, 8), (128, 128, 8)]
    }
    times = check_and_time(calls | {"PyTorch": reference}, reference(), 1e-3)
    return {
        name: min(time for label, time in times.items() if label.startswith(name))
        for name in [*kernels, "PyTorch"]
    }


def measure(build: Path) -> dict[str, dict[str, float]]:
    def label(work: str, size: tuple[int, ...]) -> str:
        return f"{work}, " + "\N{MULTIPLICATION SIGN}".join(map(str, size))

    products = {label(each.label, each.size): measure_product(each) for each in PRODUCTS}
    sizes = (32, 4096, 64), (32, 4096, 128)
    return products | {label("f16 attention", size): measure_attention(*size) for size in sizes}

"""The maths functions one by one, beside eager PyTorch and torch.compile; and the block formats."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timing
import torch
from report import figure, table

import kiln.torch

ELEMENTS = 1 << 26
Function = Callable[..., Any]

_PLAIN = "tan asin acos sinh cosh asinh acosh atanh log10 trunc sign sinc erfinv lgamma digamma"
_PLAIN += " atan2 hypot copysign nextafter logaddexp xlogy lerp"
_SPECIAL = "erfcx ndtr ndtri bessel_j0 bessel_j1 bessel_y0 bessel_y1"
PEERS: dict[str, Function] = {
    **{name: getattr(torch, name) for name in _PLAIN.split()},
    **{name: getattr(torch.special, name) for name in _SPECIAL.split()},
    **{f"bessel_{kind}": getattr(torch.special, kind) for kind in ("i0", "i1", "i0e", "i1e")},
    **{f"bessel_k{n}": getattr(torch.special, f"modified_bessel_k{n}") for n in (0, 1)},
    "trigamma": functools.partial(torch.polygamma, 1),
}
# Inputs are uniform in the function's range here, or else from 0.1 to 10.
RANGES = {**dict.fromkeys(["asin", "acos", "atanh", "erfinv"], (-0.99, 0.99)), "acosh": (1, 10)}
RANGES |= dict.fromkeys(["ndtri", "lerp"], (0.01, 0.99))


def contenders_for(name: str, formula: Function, inputs: list[torch.Tensor]) -> dict[str, Function]:
    """Where PyTorch lacks a function for the dtype, its peer goes through f32."""

    def peer(*given: torch.Tensor) -> Any:
        return PEERS[name](*given)

    def widened(*given: torch.Tensor) -> Any:
        return PEERS[name](*[x.float() for x in given]).to(given[0].dtype)

    eager = peer
    try:
        peer(*[x[:1] for x in inputs])
    except RuntimeError:
        eager = widened
    torch.compiler.reset()
    contenders = {"Kiln": formula, "eager": eager, "torch.compile": torch.compile(eager)}
    for function in contenders.values():
        rtol = 1e-3 if inputs[0].dtype == torch.float32 else 2e-2
        torch.testing.assert_close(function(*inputs), eager(*inputs), rtol=rtol, atol=rtol)
    return contenders


def timed(
    contenders: dict[str, Function], inputs: list[torch.Tensor], speed: float
) -> dict[str, Any]:
    def launch(function: Function) -> Callable[[int], object]:
        return lambda _: function(*inputs)

    results = contenders["Kiln"](*inputs)
    moved = [*inputs, *(results if isinstance(results, tuple) else [results])]
    return {
        "dtype": str(inputs[0].dtype).removeprefix("torch."),
        "limit": sum(x.nbytes for x in moved) / speed,
        "microseconds": timing.microseconds({n: launch(f) for n, f in contenders.items()}, 2, 7),
    }


def measure(build: Path, device: str = "cuda") -> list[dict[str, Any]]:
    speed = timing.copy_bytes_per_microsecond()
    formulas = kiln.torch.load(Path(__file__).with_suffix(".cpp"))
    rows = []
    for dtype in torch.bfloat16, torch.float32:
        for name in PEERS:
            formula = getattr(formulas, f"just_{name}")
            parameters = inspect.signature(formula).parameters.values()
            inputs = [
                torch.empty(ELEMENTS, dtype=dtype, device=device).uniform_(
                    *RANGES.get(name, (0.1, 10))
                )
                for parameter in parameters
                if parameter.default is parameter.empty
            ]
            rows.append(
                {"name": name} | timed(contenders_for(name, formula, inputs), inputs, speed)
            )

        x = torch.randn(ELEMENTS // 4096, 4096, dtype=dtype, device=device)
        quantisers: dict[str, Function] = {
            "MXFP8": kiln.torch.quantise_mx,
            "MXFP4": functools.partial(kiln.torch.quantise_mx, dtype=torch.float4_e2m1fn_x2),
            "NVFP4": functools.partial(
                kiln.torch.quantise_nvfp4, global_scale=kiln.torch.nvfp4_scale(x, dim=None)
            ),
        }
        rows += [{"name": n} | timed({"Kiln": f}, [x], speed) for n, f in quantisers.items()]
    return rows


def functions_table(rows: list[dict[str, Any]]) -> str:
    contenders = ["Kiln", "eager", "torch.compile"]

    def cells(row: dict[str, Any]) -> list[str]:
        times = row["microseconds"]
        shown = [figure(times[name]) if name in times else "" for name in contenders]
        share = f"{row['limit'] / times['Kiln']:.0%}"
        return [row["name"], row["dtype"], figure(row["limit"]), *shown, share]

    return table(["function", "dtype", "limit", *contenders, "of the limit"], map(cells, rows))

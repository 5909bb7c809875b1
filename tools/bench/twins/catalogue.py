"""All of the twins."""

import importlib
from pathlib import Path

from twins.declaring import Twin

GROUPS = (
    "indexing",
    "gathers",
    "stencils",
    "quantisation",
    "row_kernels",
    "tiles",
    "maths",
    "held_out",
)
# The report keeps this group apart, because the compiler is not tuned on it.
HELD_OUT = "held_out"

TWINS = {
    member.name: member
    for group in GROUPS
    for member in vars(importlib.import_module(f"twins.{group}")).values()
    if isinstance(member, Twin)
}


def kiln_source(group: str) -> Path:
    return Path(__file__).with_name(f"{group}.cpp")

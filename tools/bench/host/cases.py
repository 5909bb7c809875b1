"""The operators, and a size for each that is drawn from a seed."""

import itertools
import random

import torch
import torch.nn.functional as F
from sweep.case import Case
from sweep.operators import OPERATORS, Operator

import kiln.torch

ELEMENTWISE = (
    *("relu", "leaky_relu", "hardswish", "exp", "sigmoid", "tanh"),
    *("silu", "gelu", "elu", "softplus", "mish", "logsigmoid"),
)
ROWS = (
    *("softmax", "log_softmax", "sum", "max", "variance", "logsumexp"),
    *("rms_norm", "layer_norm", "group_norm", "cross_entropy"),
)
FUSED = ("silu_mul", "silu_and_mul", "bias_gelu", "add_rms_norm")
GROUPS = {"elementwise": ELEMENTWISE, "rows": ROWS, "fused": FUSED}

WIDTHS = (64, 80, 128, 197, 576, 768, 1000, 1365, 2048, 2051, 4096, 5120, 11008, 32000, 50257)
IMAGES = (7, 14, 16, 28, 32, 56, 64)
# The elements of a tensor that stays in the last cache, and of one that does not.
IN_CACHE = (1 << 18, 1 << 20)
IN_MEMORY = (1 << 24, 1 << 25)
LINEAR = Case("linear", (1024, 1024, 1024), "float32")


def draw_shape(dice: random.Random, operator: str, sizes: tuple[int, int]) -> tuple[int, ...]:
    elements = dice.randint(*sizes)
    if operator == "group_norm":
        channels, side = dice.choice((64, 128, 320, 512)), dice.choice(IMAGES)
        return max(elements // (channels * side * side), 1), channels, side, side
    width = dice.choice(WIDTHS) * (2 if operator == "silu_and_mul" else 1)
    return elements // width, width


def draw(seed: int) -> list[Case]:
    """Each operator in both dtypes and passes. Two of its four cases fit in the cache."""
    dice = random.Random(seed)
    cases = []
    for operator in itertools.chain(*GROUPS.values()):
        sizes = dice.sample([IN_CACHE, IN_MEMORY], 2) + dice.sample([IN_CACHE, IN_MEMORY], 2)
        for trains in False, True:
            cases.append(Case(operator, draw_shape(dice, operator, sizes.pop()), "float32", trains))
            cases.append(
                Case(operator, draw_shape(dice, operator, sizes.pop()), "bfloat16", trains)
            )
    return [*cases, LINEAR, LINEAR._replace(dtype="bfloat16")]


def operator_of(case: Case) -> Operator:
    if case.operator not in ELEMENTWISE:
        return OPERATORS[case.operator](case)
    peer = torch.exp if case.operator == "exp" else getattr(F, case.operator)
    return Operator(lambda: [case.large()], getattr(kiln.torch, case.operator), lambda x: peer(x))

"""Draws cases from the shapes that models use."""

import math
import random
from collections.abc import Callable

from sweep.case import Case, Sizes

HIDDEN = (384, 576, 768, 896, 1024, 1152, 1280, 1536, 2048, 2304, 2560, 2880, 3072, 3584, 4096)
HIDDEN_OF_LARGE_MODELS = (4608, 5120, 5376, 6144, 7168, 8192, 12288, 16384)
FEED_FORWARD = (768, 1365, 1408, 2048, 2730, 2880, 4864, 5461, 8960, 11008, 14336, 18944, 28672)
VOCABULARIES = (1000, 21841, 30522, 32000, 32064, 50257, 51865, 100352, 128256, 151936, 262144)
IMAGE_SIDES = (7, 13, 14, 28, 32, 56, 64, 112, 128)
MOST_ELEMENTS = 1 << 27


class Dice(random.Random):
    def between(self, low: int, high: int) -> int:
        """Each doubling is as likely as any other."""
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def batch_of(self, *rest: int, low: int, high: int) -> Sizes:
        return max(min(self.between(low, high), MOST_ELEMENTS // math.prod(rest)), 1), *rest

    def tokens_of(self, *rest: int) -> Sizes:
        """A step of decoding, or more often a prefill."""
        low, high = (1, 256) if self.random() < 0.25 else (2048, 32768)
        return self.batch_of(*rest, low=low, high=high)

    def hidden(self) -> int:
        return self.choice(HIDDEN + HIDDEN_OF_LARGE_MODELS)


def norm(dice: Dice) -> Case:
    operator = dice.choice(["rms_norm", "rms_norm", "layer_norm", "add_rms_norm"])
    case = Case(operator, dice.tokens_of(dice.hidden()))
    return case._replace(layout="padded") if dice.random() < 0.1 else case


def head_norm(dice: Dice) -> Case:
    shape = dice.tokens_of(dice.choice([8, 16, 32]), dice.choice([64, 72, 80, 96, 128, 256]))
    return Case(dice.choice(["rms_norm", "layer_norm"]), shape)


def vocabulary(dice: Dice) -> Case:
    operator = dice.choice(["cross_entropy", "cross_entropy", "softmax", "log_softmax", "max"])
    return Case(operator, dice.tokens_of(dice.choice(VOCABULARIES)))


def attention(dice: Dice) -> Case:
    keys = dice.choice([49, 77, 197, 257, 577, 1024, 1500, dice.between(100, 8192)])
    return Case("softmax", dice.batch_of(12, min(keys, 512), keys, low=4, high=256))


def router(dice: Dice) -> Case:
    experts = dice.choice([8, 16, 60, 64, 128, 160, 256])
    return Case(dice.choice(["softmax", "logsumexp"]), dice.tokens_of(experts))


def feed_forward(dice: Dice) -> Case:
    operator = dice.choice(["silu_mul", "silu_and_mul", "gelu_and_mul", "bias_gelu"])
    width = dice.choice(FEED_FORWARD) * (2 if "_and_" in operator else 1)
    return Case(operator, dice.tokens_of(width))


def vision(dice: Dice) -> Case:
    operator = dice.choice(["group_norm", "group_norm", "prelu", "softmax", "cross_entropy", "sum"])
    is_segmentation = operator in ("softmax", "cross_entropy")
    channels = dice.choice([2, 19, 21, 150] if is_segmentation else [64, 128, 320, 512, 1280])
    side = dice.choice(IMAGE_SIDES) * (2 if is_segmentation else 1)
    shape = dice.batch_of(channels, side, side, low=8, high=256)
    return Case(operator, shape, dim=1, layout=dice.choice(["contiguous", "channels_last"]))


def narrow(dice: Dice) -> Case:
    operator = dice.choice(["bias_gelu", "softmax", "layer_norm", "sum"])
    shape = dice.batch_of(dice.choice([3, 4, 5, 10, 12, 24]), low=1 << 18, high=1 << 23)
    return Case(operator, shape)


def few_long_rows(dice: Dice) -> Case:
    operator = dice.choice(["softmax", "sum", "variance", "logsumexp", "rms_norm"])
    return Case(operator, (dice.between(1, 16), dice.between(1 << 17, 1 << 23)))


def over_tokens(dice: Dice) -> Case:
    operator = dice.choice(["sum", "mean", "variance", "softmax"])
    return Case(operator, dice.batch_of(dice.hidden(), low=512, high=32768), dim=0)


def transposed(dice: Dice) -> Case:
    shape = dice.between(1000, 9000), dice.choice([dice.hidden(), dice.between(1000, 9000)])
    return Case("silu_mul", shape, layout="transposed")


def projection(dice: Dice) -> Case:
    inner, outer = dice.sample([dice.hidden(), dice.choice(HIDDEN + FEED_FORWARD)], 2)
    return Case("linear", (dice.between(1, 64), outer, inner))


# How often each kind is drawn.
KINDS: dict[Callable[[Dice], Case], int] = {
    norm: 6,
    head_norm: 1,
    vocabulary: 4,
    attention: 2,
    router: 1,
    feed_forward: 4,
    vision: 4,
    narrow: 2,
    few_long_rows: 1,
    over_tokens: 1,
    transposed: 1,
    projection: 1,
}


def draw(seed: int, count: int) -> list[Case]:
    dice = Dice(seed)

    def vary(case: Case) -> Case:
        if case.operator == "linear":
            return case
        return case._replace(
            dtype=dice.choice(["bfloat16", "bfloat16", "bfloat16", "float16", "float32"]),
            trains=dice.random() < 0.4,
            offset=dice.choice([1, 3, 4]) if dice.random() < 0.08 else 0,
        )

    return [vary(kind(dice)) for kind in dice.choices([*KINDS], [*KINDS.values()], k=count)]


# These are the same for every seed, and are not part of its mean.
FIXED = [
    *(
        Case(operator, (MOST_ELEMENTS // length, length))
        for operator in ("softmax", "rms_norm", "cross_entropy")
        for length in (32768, 50257, 131072, 262144)
    ),
    Case("softmax", (1, 1 << 22)),
    Case("softmax", (151296, 197), trains=True),
    Case("softmax", (32, 21, 256, 256), trains=True, dim=1),
    Case("rms_norm", (2048, 16384), trains=True),
    Case("cross_entropy", (1024, 128256), trains=True),
    Case("silu_mul", (1 << 26,), offset=1),
    Case("silu_mul", (4099, 4099), layout="transposed"),
    Case("silu_and_mul", (32768, 2002)),
    Case("bias_gelu", (1 << 23, 3), "float32"),
    *(Case("linear", (rows, 4096, 4096)) for rows in (1, 16, 64)),
    Case("linear", (768, 768, 32768)),
]

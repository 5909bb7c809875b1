"""Compares one contender's results with another's."""

import torch

# These are relative to an element's magnitude plus the mean magnitude, which allows for
# cancellation. Triton's division and `exp` are approximate in f32.
TOLERANCES = {torch.bfloat16: 1e-2, torch.float16: 2e-3, torch.float32: 1e-4}
FAST_MATH_TOLERANCE = 1e-3
# A quotient that is near a tie may be quantised to either neighbour.
MAX_SHARE_ONE_STEP_OFF = 0.02


def float_mismatch(got: torch.Tensor, want: torch.Tensor, tolerance: float) -> str | None:
    got, want = got.float(), want.float()
    magnitudes = want.abs()
    errors = (got - want).abs_() / (magnitudes + magnitudes.mean())
    worst = errors.max().item()
    # A NaN fails this comparison, and so does a reference that is all zeros.
    return None if worst <= tolerance else f"is off by {worst:.3g}, which is above {tolerance}"


def quantised_mismatch(got: torch.Tensor, want: torch.Tensor) -> str | None:
    if got.is_floating_point():
        # Neighbouring fp8 values of one sign have neighbouring bit patterns.
        got, want = got.view(torch.uint8), want.view(torch.uint8)
    wide = torch.int16 if got.itemsize == 1 else torch.int64
    steps = (got.to(wide) - want.to(wide)).abs_()
    worst, share = steps.max().item(), steps.count_nonzero().item() / steps.numel()
    if worst <= 1 and share <= MAX_SHARE_ONE_STEP_OFF:
        return None
    return f"differs in {share:.2%} of its elements, by up to {worst} steps"


def mismatch(got: torch.Tensor, want: torch.Tensor, *, fast_math: bool = False) -> str | None:
    """Says how `got` is wrong, or gives None if it is close enough."""
    if got.dtype not in TOLERANCES:
        return quantised_mismatch(got, want)
    tolerance = max(TOLERANCES[got.dtype], FAST_MATH_TOLERANCE if fast_math else 0)
    return float_mismatch(got, want, tolerance)

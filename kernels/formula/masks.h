// Masks. The backward of `relu` needs to know only whether `x <= 0`, which takes a bit to save.
//
// Both forms end in the parameter `int group`. With 8, a mask has a byte for each condition and
// each 8 elements of a row. With 1, it has a byte for each element, which serves any shape.
#pragma once

#include "kernels/formula/state.h"

namespace kiln {

/// Defines the masked form of an elementwise formula with one tensor and one output, or of its
/// derivative. The formula gains the mask as a second output. The derivative takes the mask in
/// place of the tensor, and that tensor's dtype before `group`. Their traces throw unless the
/// backward needs only a few conditions.
std::unique_ptr<AnyFormula> define_masked(Formula::State& formula);

}  // namespace kiln

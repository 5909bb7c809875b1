#pragma once

#include <kiln/formula.h>

namespace kiln::ops {

/// `formulas::cross_entropy` with all of `CrossEntropyOptions`. Its parameters are (x, target,
/// weight, divisor, z_divisor, ignore_index, smoothing, z_loss, softcap), and then a flag for each
/// of the last three that says whether it applies.
extern const FormulaOf<1> full_cross_entropy;

}  // namespace kiln::ops

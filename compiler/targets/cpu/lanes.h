// Operations on the lanes of vectors. A value with one lane is a scalar, and any other is a vector.
#pragma once

#include "compiler/dialect/expr.h"

namespace mlir::kiln::cpu {

unsigned lanesOf(Value x);
Type withLanes(Type element, unsigned lanes);
/// Lane `i` of the result is lane `source(i)` of `x`.
Expr pickLanes(Expr x, unsigned lanes, function_ref<unsigned(unsigned)> source);
Expr splat(Expr scalar, unsigned lanes);
/// The pieces are equally long, and their number is a power of two.
Expr concatenate(ArrayRef<Expr> pieces);
/// Returns the value that all lanes of a constant mask have, and nothing for any other mask.
std::optional<bool> constantMask(Value mask);

}  // namespace mlir::kiln::cpu

/// @file
/// Matrix products as operators for a framework.
#pragma once

#include <kiln/matmul.h>
#include <kiln/operator.h>

#pragma GCC visibility push(default)
namespace kiln::ops {

/// Describes a product with an epilogue as an operator. The operator takes the two operands, the
/// formula's further arguments and the precision.
Operator fuse(const Product& product, const Formula& epilogue);

}  // namespace kiln::ops
#pragma GCC visibility pop

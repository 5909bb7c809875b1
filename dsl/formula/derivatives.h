// The derivative of each operation. At kinks and ties it is PyTorch's.
#pragma once

#include <kiln/trace.h>

#include <optional>
#include <span>

namespace kiln {

/// How a node's result changes with one of its operands. The result's gradient is divided by
/// `divisor` and then multiplied by `factor`; either is undefined for 1.
struct Derivative {
  Value factor = {};
  /// The divisor is kept apart, because its reciprocal could overflow where the quotient does not.
  Value divisor = {};
  /// Whether the factor is never much above 1 in magnitude.
  bool is_bounded = false;
  /// If defined, the operand has a gradient only where this equals `taken`. Elsewhere nothing
  /// reaches it, not even a NaN times 0.
  Value condition = {};
  bool taken = true;
};

/// Traces the derivative by operand number `index`. Nothing if it is 0 everywhere. Throws if the
/// operation has no rule.
std::optional<Derivative> derivative_of(const Node& node, std::span<const Value> operands,
                                        const Value& result, std::size_t index);

}  // namespace kiln

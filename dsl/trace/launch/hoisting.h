// What a launch computes once on the host, and passes as further arguments.
//
// These are costly expressions of the scalar arguments, such as `lr / (1 - pow(beta, step))`, and
// for each uniform integer divisor the two numbers that turn its divisions into multiplications.
#pragma once

#include "dsl/trace/launch/value_graph.h"

namespace kiln {

struct Hoisting {
  static constexpr std::size_t max_values = 32;
  static constexpr std::size_t max_divisors = 16;
  static constexpr std::size_t max_words = max_values + 2 * max_divisors;

  explicit Hoisting(const ValueGraph& graph);

  std::size_t num_words() const { return values.size() + 2 * divisors.size(); }

  /// The further arguments start with the bits of each of these vertices.
  std::vector<ValueId> values;
  /// The `Multiplier` of each of these follows, in two words.
  std::vector<ValueId> divisors;
};

/// For x below 2^64, x / divisor is (x + high_half(x * factor)) >> shift. This is Granlund and
/// Montgomery's "Division by invariant integers using multiplication", theorem 4.2. For 32-bit
/// operands the factor is the upper half of this one, plus 1.
struct Multiplier {
  /// The divisor is at most 2^63. For 0, any x below 2^63 gives 0.
  explicit Multiplier(std::uint64_t divisor);

  std::uint64_t factor = 0;
  std::uint64_t shift = 63;
};

}  // namespace kiln

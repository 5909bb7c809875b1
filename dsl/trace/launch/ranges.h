// Which index arithmetic the `narrow` variant of a kernel does in 32 bits.
//
// `Index` means 64 bits. But most index arithmetic is built from sizes, program ids and `arange`
// alone, so a launch can bound all of its values by interval arithmetic. If each fits in 32 bits,
// the narrow variant gives exactly the same results. A value that depends on a load or on a `Var`
// has no such bound, and keeps its 64 bits.
#pragma once

#include "dsl/trace/launch/value_graph.h"

namespace kiln {

struct Ranges {
  static constexpr std::size_t max_steps = 256;

  /// How to bound one vertex, which must be at most 2^31 - 1, and at least 0 or -2^31.
  struct Step {
    enum class Kind : std::uint8_t {
      uniform,     ///< The launch computes it.
      fixed,       ///< From `low` to `high`.
      program_id,  ///< Along the axis `low`.
      between,     ///< It lies within the hull of its two operands.
      operation,   ///< The operation of its node.
    };

    ValueId id;
    Kind kind;
    bool is_natural;
    Op op = Op::constant;
    /// The operands are the earlier steps with these numbers.
    std::uint16_t left = 0;
    std::uint16_t right = 0;
    std::int64_t low = 0;
    std::int64_t high = 0;
  };

  explicit Ranges(const ValueGraph& graph);

  /// Empty if 32 bits would gain too little to be worth a variant.
  std::vector<Step> steps;
  /// Vertices that equal their operand of that number if all steps hold, as the corrections of
  /// `floor_div` and `floor_mod` do when nothing is negative.
  std::vector<std::pair<ValueId, int>> identities;
};

}  // namespace kiln

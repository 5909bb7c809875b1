// What is known, at compile time, about how a tile of integers or pointers varies along each axis.
//
// Cut an axis into aligned groups of a power-of-two length. Then
//
//   contiguity    is a length at which each group counts up by one element (wrapping as its type
//                 does);
//   divisibility  divides the first value of each of those groups (for pointers, in bytes);
//   constancy     is a length at which each group repeats one value.
//
//   values                          contiguity  divisibility  constancy
//   [16, 17, 18, 19, 40, 41, 42, 43]    4            8            1
//   [12, 12, 12, 12, 20, 20, 20, 20]    1            4            4
//
// A thread may access `n` elements as one vector if the pointers' contiguity is at least `n`, and
// the access is aligned if their divisibility is at least its size. 1 is always a safe answer.
#pragma once

#include <optional>

#include "compiler/dialect/dialect.h"
#include "mlir/Analysis/DataFlowFramework.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::kiln {

struct Axis {
  int64_t contiguity = 1;
  int64_t divisibility = 1;
  int64_t constancy = 1;

  /// Returns a divisor of the first value of each group of `length`, if neighbours are `step`
  /// apart.
  int64_t divisibilityEvery(int64_t length, int64_t step = 1) const {
    return length >= contiguity ? divisibility : std::min(divisibility, length * step);
  }

  /// A length at which each group of `width`-bit integers counts up without wrapping, as signed or
  /// as unsigned, and starts at a multiple of that length.
  int64_t alignedRun(unsigned width) const {
    // Both ways wrap at a multiple of 2^(width - 1), which no such group straddles.
    return std::min({contiguity, divisibility, int64_t{1} << std::min(width - 1, 62U)});
  }

  friend bool operator==(const Axis&, const Axis&) = default;
};

struct AxisInfo {
  /// There is one for each dimension, and a scalar has one. It is empty until the analysis reaches
  /// the value.
  SmallVector<Axis, 2> axes;
  /// The value of every element, sign-extended.
  std::optional<int64_t> constant = std::nullopt;
  /// Every element is from 0 to 2^activeBits - 1, and below the sign bit.
  std::optional<unsigned> activeBits = std::nullopt;
  /// Every element fits in an i32.
  bool isNarrow = false;

  static AxisInfo join(const AxisInfo& a, const AxisInfo& b);
  void print(raw_ostream& out) const;
  friend bool operator==(const AxisInfo&, const AxisInfo&) = default;
};

/// A comparison of integers that count up with a bound that stands still. Its result changes at
/// most once in each aligned group of `length`.
struct Threshold {
  Value counting;
  Value bound;
  int64_t length;
  bool startsTrue;
  /// Whether the result changes only after the bound's own lane, as for `<=` and `>`.
  bool includesBound;
};

class AxisAnalysis {
 public:
  explicit AxisAnalysis(Operation* root);

  AxisInfo infoOf(Value value) const;
  Axis axisOf(Value value, unsigned dim) const { return infoOf(value).axes[dim]; }

  /// The dimension along which a tile of pointers is most contiguous.
  unsigned fastDim(Value pointers) const;
  /// How many elements along `dim` are proven to make one aligned vector.
  unsigned vectorWidth(Value pointers, unsigned dim) const;
  /// This is `vectorWidth`, except that an access that can be shifted gets a full vector at any
  /// alignment; see lowering/shifting.h.
  unsigned usableWidth(Value pointers, unsigned dim) const;
  std::optional<Threshold> thresholdOf(arith::CmpIOp compare, unsigned dim) const;

 private:
  DataFlowSolver solver_;
  bool shiftsVectors_;
};

/// What is added to a pointer argument, in a fixed order.
using Offsets = SmallVector<const void*>;

/// Returns the offsets of a tile of pointers that is one contiguous run, and nothing for any other
/// tile. If two tiles have equal offsets and elements of one size, they can share an address only
/// in the same lane.
std::optional<Offsets> exclusiveOffsets(Value pointers, const AxisAnalysis& axes);

}  // namespace mlir::kiln

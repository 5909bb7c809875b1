// What must be true of a launch's arguments for its accesses to be vectors.
//
// An address is a sum of terms. One of them counts up along the tile, and each of the others must
// be a whole number of vectors. In `(batch * heads + head) * size + column` that asks only that
// `size` is such a number, so `heads` may be anything.
#pragma once

#include "dsl/trace/launch/value_graph.h"

namespace kiln {

struct AlignmentNeeds {
  /// The vertex is a multiple of `multiple` if the product of the sizes `factors` is.
  struct Multiple {
    ValueId id;
    std::vector<ValueId> factors;
    std::int64_t multiple;
  };

  explicit AlignmentNeeds(const ValueGraph& graph);

  /// The arguments that tiles of pointers start from, which `Alignment::pointers` takes to be
  /// aligned.
  std::vector<ValueId> pointers;
  /// `Alignment::full` also assumes these, which are the steps from row to row.
  std::vector<Multiple> strides;
  /// `IndexForm::regular` also assumes these, which are divisors, plain offsets and bounds. They
  /// are odd more often than strides are, so they are tested apart from the strides.
  std::vector<Multiple> regular;
  /// These arguments are the innermost stride of an access. `IndexForm::regular` takes them to be
  /// 1.
  std::vector<ValueId> unit_strides;
};

}  // namespace kiln

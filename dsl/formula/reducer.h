// How a kernel computes each kind of `Reduction`.
//
// A state is a few tiles that sum up some elements, such as their highest value and their sum of
// exponentials. A single element is a state too. States are combined along a tile's axis in two
// steps: the first finds a common reference, such as the highest value, and the second sums
// relative to it. The same code thus finishes a row in registers, the lanes of a streamed row, and
// the parts of a row that several programs have shared.
#pragma once

#include "dsl/formula/graph.h"
#include "dsl/formula/states.h"

namespace kiln {

class Reducer {
 public:
  /// The most tiles in a state.
  static constexpr int max_tiles = 3;

  /// `fast` is the `FastMath` of its exponentials.
  Reducer(Reduction::Kind kind, DType dtype, bool fast) : kind_(kind), dtype_(dtype), fast_(fast) {}

  /// The state of no elements.
  Tiles empty(const Shape& shape) const;
  /// The state of each element by itself, of which a tile may be undefined for a trivial value.
  /// With `is_filled`, the values that are masked off are the identity already.
  Tiles of_elements(const Value& values, const Value& positions, const Operand& mask,
                    bool is_filled) const;
  /// Adds elements to a state, lane by lane.
  Tiles accumulate(const Tiles& state, const States& elements) const;

  /// States of one shape that are to become one.
  struct Job;
  /// Combines the states of each job along `axis` and all after it, which keep an extent of 1. The
  /// jobs share their shuffles and barriers. `count` is undefined unless these are all the
  /// elements. If `cluster` has a size, the states of all of its programs are combined.
  static std::vector<Tiles> combine(std::span<const Job> jobs, int axis, const Value& count,
                                    const Value& cluster = {});

  /// What `op` gives for the state of all `count` elements.
  Value result(Op op, const Tiles& state, const Value& count) const;

 private:
  struct Fold {
    Value tile;
    Op op;
  };

  Op first_op() const;
  Value exponential(const Value& x) const;
  Value finite(const Value& highest) const;
  Value reference(const Tiles& first, const Value& count) const;
  std::vector<Fold> first_step(const States& states, const Value& count) const;
  std::vector<Fold> second_step(const States& states, const Tiles& first, const Value& count) const;
  Tiles state_from(const Tiles& first, const Tiles& second, const Value& count) const;
  static std::vector<Tiles> fold_all(const std::vector<std::vector<Fold>>& folds, int axis,
                                     const Value& cluster);

  Reduction::Kind kind_;
  DType dtype_;
  bool fast_;
};

struct Reducer::Job {
  Reducer reducer;
  States states;
};

}  // namespace kiln

// How a kernel computes each kind of `Reduction`.
//
// A state is a few tiles that sum up some elements, such as their highest value and their sum of
// exponentials. A single element is a state too. States are combined along a tile's axis in two
// steps: the first finds a common reference, such as the highest value, and the second sums
// relative to it. The same code thus finishes a row in registers, the lanes of a streamed row, and
// the parts of a row that several programs have shared.
#pragma once

#include <kiln/reductions.h>

#include <functional>

#include "dsl/formula/graph.h"

namespace kiln {

class Reducer {
 public:
  /// The number of tiles in a state of that kind.
  static constexpr int num_tiles(Reduction::Kind kind) {
    using enum Reduction::Kind;
    if (kind == moments) return 3;
    return kind == argmax || kind == argmin || kind == exponential ? 2 : 1;
  }

  /// `fast` is the `FastMath` of its exponentials.
  Reducer(Reduction::Kind kind, DType dtype, bool fast) : kind_(kind), dtype_(dtype), fast_(fast) {}

  /// The state of no elements.
  Tiles empty(const Shape& shape) const;
  /// The state of each element by itself, of which a tile may be undefined for a trivial value.
  /// With `is_filled`, the values that are masked off are the identity already.
  Tiles of_elements(const Value& values, const Value& positions, const Operand& mask,
                    bool is_filled) const;
  /// Adds elements to a state, lane by lane.
  Tiles accumulate(const Tiles& state, std::span<const Tiles> elements) const;

  /// One pass over the elements that are being added to a state.
  struct Sweep {
    bool is_done() const { return add == nullptr; }
    /// The next sweep, once all elements have been added.
    Sweep after(const Tiles& all) const { return next != nullptr ? next(all) : Sweep{all}; }

    /// What the pass starts from; or if it is done, the new state.
    Tiles total;
    std::function<Tiles(const Tiles& total, const Tiles& element)> add = nullptr;
    std::function<Sweep(const Tiles& total)> next = nullptr;
  };
  /// The first sweep of `accumulate`, for elements that start with `front`. If the caller `loops`,
  /// no total starts undefined.
  Sweep update(const Tiles& state, const Tiles& front, bool loops) const;

  /// States of one shape that are to become one.
  struct Job;

  /// The number of elements that some states cover, if they cover a whole row.
  struct Count {
    /// It is undefined if they never cover a whole row.
    Value whole;
    /// If it is defined, this boolean scalar is true when they cover only part of a row.
    Value is_part = {};
  };

  /// A total over all states of one job, such as their highest value.
  struct Fold {
    Value identity(const Shape& shape) const;

    Op op;
    DType dtype;
    /// Adds a state to the total so far, which is undefined or the identity at first.
    std::function<Value(const Value& total, const Tiles& state)> add;
    std::size_t job = 0;
  };
  /// Computes the total of each fold.
  using FoldAll = std::function<Tiles(std::span<const Fold>)>;

  /// One state for each job, from two steps of folds. It does not read the jobs' own states.
  static std::vector<Tiles> combine(std::span<const Job> jobs, const Count& count,
                                    const FoldAll& fold_all);
  /// Combines the states of each job along `axis` and all after it, as `reduce_lanes` does.
  static std::vector<Tiles> combine(std::span<const Job> jobs, int axis, const Value& count,
                                    const Value& cluster = {});
  /// Reduces each tile along `axis` and all after it, which keep an extent of 1. The tiles share
  /// their shuffles and barriers. If `cluster` has a size, those of all its programs are combined.
  static Tiles reduce_lanes(Tiles tiles, const std::vector<Op>& ops, int axis,
                            const Value& cluster = {});

  /// Applies each operation to its tile of both.
  static Tiles combine_pairwise(const Tiles& a, const Tiles& b, const std::vector<Op>& ops);

  /// What `op` gives for the state of all `count` elements.
  Value result(Op op, const Tiles& state, const Value& count) const;

 private:
  using Term = std::function<Value(const Tiles& state)>;

  Op first_op() const;
  Value exponential(const Value& x) const;
  Value finite(const Value& highest) const;
  Fold fold(Op op, const Term& term) const;
  Fold sum_fold() const;
  static Sweep sweep(const std::vector<Fold>& folds, Tiles starts, const Shape& shape, bool loops);
  Sweep update_moments(const Tiles& state, const Tiles& front, bool loops) const;
  Value reference(const Tiles& first, const Count& count) const;
  std::vector<Fold> first_step(const Count& count) const;
  std::vector<Fold> second_step(const Tiles& first, const Count& count) const;
  Tiles state_from(const Tiles& first, const Tiles& second, const Count& count) const;

  Reduction::Kind kind_;
  DType dtype_;
  bool fast_;
};

struct Reducer::Job {
  Reducer reducer;
  std::vector<Tiles> states;
};

}  // namespace kiln

// The states that a reduction folds into one, lane by lane; see reducer.h.
#pragma once

#include <kiln/reductions.h>

#include <functional>

namespace kiln {

/// States of one shape, in order. They are either a list, or are made one after another by a loop.
/// A fold computes the same in both forms.
class States {
 public:
  /// Gives the next total from the last and a state.
  using Step = std::function<Tiles(const Tiles& total, const Tiles& state)>;

  States() = default;
  States(std::vector<Tiles> list) : list_(std::move(list)) {}
  /// Each fold calls `make` again, with the indices from 0 to `count - 1`. There is at least one.
  States(const Value& count, std::function<Tiles(const Operand& index)> make)
      : count_(count), make_(std::move(make)) {}

  Tiles front() const { return make_ ? make_(0) : list_[0]; }
  /// `total` is what the first step is given, and may be empty.
  Tiles fold(Tiles total, const Step& step) const;

 private:
  std::vector<Tiles> list_;
  Value count_;
  std::function<Tiles(const Operand&)> make_;
};

}  // namespace kiln

// The states that a reduction folds into one, lane by lane; see reducer.h.
#pragma once

#include <kiln/loop.h>
#include <kiln/reductions.h>

#include <deque>
#include <functional>

namespace kiln {

/// Tiles that are carried through loops and branches.
class Carried {
 public:
  explicit Carried(const Tiles& first) : tiles_(first.begin(), first.end()) {}

  Tiles get() const { return {tiles_.begin(), tiles_.end()}; }
  void set(const Tiles& next);

 private:
  std::deque<Var> tiles_;
};

/// States of one shape, in order. They are either a list, or are made one after another by a loop.
/// A fold computes the same in both forms.
class States {
 public:
  /// Gives the next total from the last and a state.
  using Step = std::function<Tiles(const Tiles& total, const Tiles& state)>;
  using Visit = std::function<void(const Tiles& state)>;

  States() = default;
  States(std::vector<Tiles> list) : list_(std::move(list)) {}
  /// Each fold traces `loop` again.
  States(std::function<Tiles()> front, std::function<void(const Visit&)> loop)
      : front_(std::move(front)), loop_(std::move(loop)) {}

  bool is_loop() const { return loop_ != nullptr; }
  Tiles front() const { return is_loop() ? front_() : list_[0]; }
  /// `total` is what the first step is given. For a list it may be empty.
  Tiles fold(Tiles total, const Step& step) const;

 private:
  std::vector<Tiles> list_;
  std::function<Tiles()> front_;
  std::function<void(const Visit&)> loop_;
};

}  // namespace kiln

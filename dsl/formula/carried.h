#pragma once

#include <kiln/loop.h>
#include <kiln/reductions.h>

#include <algorithm>
#include <deque>

namespace kiln {

/// Tiles that are carried through loops and branches.
class Carried {
 public:
  explicit Carried(const Tiles& first) : tiles_(first.begin(), first.end()) {}

  Tiles get() const { return {tiles_.begin(), tiles_.end()}; }
  static std::vector<Tiles> get_all(const std::deque<Carried>& all) {
    std::vector<Tiles> tiles(all.size());
    std::ranges::transform(all, tiles.begin(), &Carried::get);
    return tiles;
  }
  void set(const Tiles& next) {
    for (std::size_t i = 0; i < tiles_.size(); ++i) tiles_[i] = next[i];
  }

 private:
  std::deque<Var> tiles_;
};

}  // namespace kiln

#include "dsl/formula/states.h"

namespace kiln {

void Carried::set(const Tiles& next) {
  for (std::size_t i = 0; i < tiles_.size(); ++i) tiles_[i] = next[i];
}

Tiles States::fold(Tiles total, const Step& step) const {
  for (const Tiles& state : list_) total = step(total, state);
  if (!is_loop()) return total;

  Carried carried(total);
  loop_([&](const Tiles& state) { carried.set(step(carried.get(), state)); });
  return carried.get();
}

}  // namespace kiln

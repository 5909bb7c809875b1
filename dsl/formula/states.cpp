#include "dsl/formula/states.h"

#include <kiln/loop.h>

#include <deque>

namespace kiln {

Tiles States::fold(Tiles total, const Step& step) const {
  for (const Tiles& state : list_) total = step(total, state);
  if (!make_) return total;

  total = step(total, front());
  std::deque<Var> carried(total.begin(), total.end());
  for (const Value index : range(1, count_)) {
    total = step({carried.begin(), carried.end()}, make_(index));
    for (std::size_t i = 0; i < total.size(); ++i) carried[i] = total[i];
  }
  return {carried.begin(), carried.end()};
}

}  // namespace kiln

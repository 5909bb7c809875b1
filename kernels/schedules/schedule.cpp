#include "kernels/schedules/schedule.h"

#include <algorithm>

namespace kiln {

Device FormulaLaunch::device() const {
  return (*std::ranges::find_if(tensors, std::identity()))->device();
}

void FormulaLaunch::run() const {
  const auto applies = [&](const Schedule* schedule) { return schedule->applies(*this); };
  (*std::ranges::find_if(schedules, applies))->launch(*this);
}

}  // namespace kiln

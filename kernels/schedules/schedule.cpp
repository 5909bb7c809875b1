#include "kernels/schedules/schedule.h"

#include <algorithm>

namespace kiln {

void FormulaLaunch::run() const {
  const auto applies = [&](const Schedule* schedule) { return schedule->applies(*this); };
  (*std::ranges::find_if(schedules, applies))->launch(*this);
}

bool allows_fast_math(std::span<const DType> outputs) {
  return std::ranges::all_of(outputs,
                             [](DType dtype) { return dtype.is_float() && dtype.size() <= 2; });
}

}  // namespace kiln

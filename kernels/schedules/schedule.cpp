#include "kernels/schedules/schedule.h"

#include <algorithm>
#include <list>

#include "runtime/launch/attempt.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

namespace {

/// Has the tensors of `part` start at that index along a dimension of `whole`, and gives them.
std::list<Tensor> move_along(const FormulaLaunch& whole, const Dimension& axis, std::int64_t index,
                             FormulaLaunch& part) {
  std::list<Tensor> views;
  for (std::size_t i = 0; i < whole.tensors.size(); ++i) {
    if (whole.tensors[i] == nullptr) continue;
    std::int64_t span = 1;
    for (const Dimension& dim : part.walk) span += (dim.size - 1) * dim.strides[i];
    for (const Dimension& dim : part.reduced ? part.reduced->columns : Walk())
      span += (dim.size - 1) * dim.strides[i];
    // A plan tells weights from the other tensors by their rank.
    std::vector<std::int64_t> shape(std::max(whole.tensors[i]->rank(), 1), 1);
    const std::vector<std::int64_t> strides = shape;
    shape.back() = span;
    part.tensors[i] = &views.emplace_back(
        TensorAccess::view(*whole.tensors[i], index * axis.strides[i], shape, strides));
  }
  return views;
}

}  // namespace

Device FormulaLaunch::device() const {
  return (*std::ranges::find_if(tensors, std::identity()))->device();
}

void FormulaLaunch::run() const {
  launch_or_fall_back([&] { run_specialised(); }, [&] { run_generic(); });
}

void FormulaLaunch::run_specialised() const {
  const auto applies = [&](const Schedule* schedule) { return schedule->applies(*this); };
  (*std::ranges::find_if(schedules, applies))->launch(*this);
}

void FormulaLaunch::run_generic() const {
  for (const Schedule* schedule : generic_schedules) {
    if (schedule->applies(*this)) return schedule->launch(*this);
  }
  throw CacheMiss(formula.definition.name + " has too many tensors for a generic variant");
}

void FormulaLaunch::run_in_slices() const {
  const auto shortest = std::ranges::min_element(walk, {}, &Dimension::size);
  FormulaLaunch slice = *this;
  slice.walk.erase(slice.walk.begin() + (shortest - walk.begin()));
  if (slice.walk.empty()) slice.walk.push_back({1, Few<std::int64_t>(tensors.size(), 1)});
  for (std::int64_t index = 0; index < shortest->size; ++index) {
    const std::list<Tensor> views = move_along(*this, *shortest, index, slice);
    slice.run();
  }
}

void FormulaLaunch::run_generic_in_halves() const {
  const auto longest = std::ranges::max_element(walk, {}, &Dimension::size);
  // The second half is then aligned as the first is.
  const std::int64_t middle = longest->size < 32 ? longest->size / 2 : longest->size / 32 * 16;
  FormulaLaunch half = *this;
  for (const auto& [first, end] : {std::pair(std::int64_t{0}, middle), {middle, longest->size}}) {
    half.walk[longest - walk.begin()].size = end - first;
    const std::list<Tensor> views = move_along(*this, *longest, first, half);
    half.run_generic();
  }
}

}  // namespace kiln

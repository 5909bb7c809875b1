#include "kernels/schedules/reducing/staging.h"

#include <algorithm>

#include "runtime/tensor/tensor_access.h"

namespace kiln::reducing {

using std::int64_t;

Staging::Staging(const FormulaLaunch& launch)
    : Arrangement(launch), tensors_(launch.tensors), uses_(tensors_.size(), Use::plain) {}

Few<Level> Staging::levels() const {
  const std::vector<int64_t>& groups = graph_.traced.groups;
  Few<Level> levels;
  for (const int64_t span : spans_) {
    levels.push_back(static_cast<Level>(
        span == 1 ? 1 : 2 + (std::ranges::lower_bound(groups, span) - groups.begin())));
  }
  return levels;
}

/// The dimensions along which a tensor has entries, in the order in which the kernel moves.
Few<Dimension*> Staging::dimensions_of(std::size_t tensor) {
  Few<Dimension*> dims;
  for (int64_t inner = 1; Dimension& dim : columns_) {
    if (std::exchange(inner, inner * dim.size) >= spans_[tensor]) dims.push_back(&dim);
  }
  auto place = is_columns_ ? dims.begin() : dims.end();
  for (Dimension& dim : rows_) place = dims.insert(place, &dim) + 1;
  return dims;
}

void Staging::redirect_sums(int64_t slices, std::optional<int64_t> parts) {
  // The rows that add to one sum come in sequence.
  for (auto next = rows_.begin(), dim = next; slices != 0 && dim != rows_.end(); ++dim) {
    if (is_periodic(*dim)) std::rotate(next++, dim, dim + 1);
  }
  for (std::size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
    if (!launch_.summed[tensor]) continue;
    std::vector<Extent> extents;
    if (slices != 0 && may_accumulate(tensor)) {
      uses_[tensor] = Use::accumulated;
      for (const Dimension& dim : columns_) extents.push_back({dim.size, dim.strides[tensor]});
      extents.push_back({slices, 0});
      for (int64_t inner = 1; const Dimension& dim : rows_) {
        if (std::exchange(inner, inner * dim.size) >= period_)
          extents.push_back({dim.size, dim.strides[tensor]});
      }
    } else if (parts && strands_ != 1 && columns_[0].strides[tensor] == 0) {
      uses_[tensor] = Use::reduced;
      extents.push_back({*parts, 0});
      for (const Dimension& dim : rows_) extents.push_back({dim.size, dim.strides[tensor]});
    } else {
      int64_t stride = 1;
      for (Dimension* dim : dimensions_of(tensor)) {
        extents.push_back({dim->size, std::exchange(dim->strides[tensor], stride)});
        stride *= dim->size;
      }
    }
    int64_t count = 1;
    for (const Extent& extent : extents) count *= extent.size;
    const Tensor* result = tensors_[tensor];
    tensors_[tensor] =
        &partials_.emplace_back(make_partial_sums(count, *result), std::move(extents), result).sums;
  }
}

void Staging::stand_in_for(std::size_t tensor, bool repeats) {
  const bool is_input = tensor < launch_.formula.inputs.size();
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t count = 1;
  for (Dimension* dim : dimensions_of(tensor)) {
    const auto is_it = [&](const Dimension& other) { return &other == dim; };
    if (repeats && is_input && dim->strides[tensor] == 0 && std::ranges::any_of(rows_, is_it))
      continue;
    shape.insert(shape.begin(), dim->size);
    strides.insert(strides.begin(), std::exchange(dim->strides[tensor], count));
    count *= dim->size;
  }
  const Tensor view = TensorAccess::view(*tensors_[tensor], 0, shape, strides);
  const Tensor& dense = copies_.emplace_back(Tensor::empty(shape, view.dtype(), view.device()));
  tensors_[tensor] = &dense;
  if (is_input) {
    dense.assign(view);
  } else {
    // The last stand-in is copied back first, as it may stand in for an earlier one.
    copied_outputs_.emplace_front(view, dense);
  }
}

void Staging::merge_dimensions() {
  for (Walk* walk : {&rows_, &columns_}) {
    Walk merged;
    for (Dimension& dim : *walk) {
      for (std::size_t i = 0; i < tensors_.size(); ++i) {
        if (uses_[i] >= Use::accumulated) dim.strides[i] = 0;
      }
      append(merged, dim);
    }
    *walk = merged;
  }
}

void Staging::finish() const {
  for (const auto& [output, dense] : copied_outputs_) output.assign(dense);
  for (const auto& [partial, extents, result] : partials_) finish_sums(partial, extents, *result);
}

}  // namespace kiln::reducing

#include "kernels/schedules/walk.h"

#include <algorithm>

namespace kiln {

std::int64_t Placed::stride(int dim) const {
  dim -= first_dim;
  const bool has_it =
      tensor != nullptr && dim >= 0 && dim < tensor->rank() && tensor->shape()[dim] != 1;
  return has_it ? tensor->strides()[dim] : 0;
}

Order order_of(const Shape& shape, const Placed& leader) {
  Order order;
  for (int dim = shape.rank(); dim-- > 0;) {
    // An insertion sort, which leaves a dimension that the leader lacks where it is.
    auto place = order.end();
    for (auto other = order.end(); other != order.begin() && leader.stride(dim) != 0;) {
      if (leader.stride(*--other) > leader.stride(dim)) place = other;
    }
    order.insert(place, dim);
  }
  return order;
}

bool is_dense(const Tensor& tensor) {
  std::int64_t expected = 1;
  for (const int dim : order_of(tensor.shape(), {&tensor})) {
    if (tensor.shape()[dim] != 1 && tensor.strides()[dim] != expected) return false;
    expected *= tensor.shape()[dim];
  }
  return true;
}

Strides dense_strides(const Shape& shape, int first_dim, const Order& order) {
  Strides strides = shape;
  std::int64_t stride = 1;
  for (const int place : order) {
    const int dim = place - first_dim;
    if (dim < 0 || dim >= shape.rank()) continue;
    strides[dim] = stride;
    stride *= std::max<std::int64_t>(shape[dim], 1);
  }
  return strides;
}

Shape with_extent(const Shape& shape, int axis, std::optional<std::int64_t> extent) {
  std::vector<std::int64_t> extents;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (dim != axis || extent) extents.push_back(dim == axis ? *extent : shape[dim]);
  }
  return extents;
}

std::int64_t count_elements(std::span<const Dimension> dims) {
  std::int64_t count = 1;
  for (const Dimension& dim : dims) count *= dim.size;
  return count;
}

void append(Walk& walk, Dimension outer, bool may_merge) {
  bool merges = may_merge && !walk.empty();
  for (std::size_t i = 0; merges && i < outer.strides.size(); ++i)
    merges = outer.strides[i] == walk.back().strides[i] * walk.back().size;
  if (merges) {
    walk.back().size *= outer.size;
  } else {
    walk.push_back(std::move(outer));
  }
}

Walk plan_walk(const Shape& shape, const Order& order, std::span<const Placed> tensors) {
  Walk walk;
  for (const int dim : order) {
    if (shape[dim] == 1) continue;
    Dimension next{shape[dim], {}};
    for (const Placed& placed : tensors) next.strides.push_back(placed.stride(dim));
    append(walk, std::move(next));
  }
  if (walk.empty()) walk.push_back({1, Few<std::int64_t>(tensors.size(), 1)});
  return walk;
}

}  // namespace kiln

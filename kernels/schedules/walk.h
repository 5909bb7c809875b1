// The order in which a call visits its elements.
#pragma once

#include "dsl/private_api.h"
#include "kernels/formula/state.h"

namespace kiln {

/// A tensor seen in the shape of a call.
struct Placed {
  /// Null for an absent input, and for an output that is not wanted.
  const Tensor* tensor = nullptr;
  /// The tensor's first dimension lines up with this dimension of the call.
  int first_dim = 0;

  /// The stride is 0 where the tensor is broadcast.
  std::int64_t stride(int dim) const;
};

/// The dimensions of a shape, innermost first.
using Order = Few<int>;

/// Orders the dimensions as they lie in the memory of `leader`. The order is row-major if that has
/// no tensor.
Order order_of(const Shape& shape, const Placed& leader);
/// Whether the elements fill their span, in some order of the dimensions.
bool is_dense(const Tensor& tensor);
/// Strides with no gaps, for a tensor of `shape` that lines up with `first_dim`.
Strides dense_strides(const Shape& shape, int first_dim, const Order& order);

/// Returns `shape` with `extent` at `axis`. If no extent is given, that dimension is removed.
KILN_PRIVATE_API Shape with_extent(const Shape& shape, int axis,
                                   std::optional<std::int64_t> extent);

struct Dimension {
  std::int64_t size;
  /// There is a stride for each tensor.
  Few<std::int64_t> strides;
};

/// More dimensions that do not merge are rare, and every parameter of a kernel costs launch time.
inline constexpr int max_walk_rank = 5;

/// A walk has at least one dimension, and the innermost comes first.
using Walk = boost::container::small_vector<Dimension, 4>;

std::int64_t count_elements(std::span<const Dimension> dims);

/// Adds an outer dimension, or merges it with the last if they are one in every tensor.
void append(Walk& walk, Dimension outer, bool may_merge = true);

/// Drops the dimensions of size 1, and merges neighbours that are one in every tensor.
Walk plan_walk(const Shape& shape, const Order& order, std::span<const Placed> tensors);

}  // namespace kiln

// The elements of a case's tensors.
#pragma once

#include <kiln/case.h>

namespace kiln::cli {

/// A view of a contiguous tensor as bytes, which does not keep it alive.
Tensor bytes_of(const Tensor& tensor);

/// The elements in row-major order. Those of an encoded dtype are its bytes.
std::vector<double> values_of(const Tensor& tensor);

/// The values depend only on the request and the seed. With `has_ties`, floats are coarse, so that
/// many are equal and some are zero.
void fill_input(const Tensor& tensor, const testing::Case::Request& request, std::uint64_t seed,
                bool has_ties);

}  // namespace kiln::cli

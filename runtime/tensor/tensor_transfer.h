// The ways of moving a tensor's contents that compile no kernel. None takes an empty tensor.
#pragma once

#include <kiln/tensor.h>

namespace kiln {

/// Throws unless the value fits.
std::uint64_t encode_checked(Number value, DType dtype);

void fill_contiguous(const Tensor& tensor, std::uint64_t bits);
/// The two are on one device, and do not overlap.
void copy_contiguous(const Tensor& to, const Tensor& from);
/// `to` is contiguous. It returns only once the copy is done.
void copy_through_host(const Tensor& to, const Tensor& from);

}  // namespace kiln

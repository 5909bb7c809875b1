// Whether tensors share memory. Spans are not enough: the two halves of a matrix's rows lie within
// each other's span, and share nothing.
#pragma once

#include <kiln/tensor.h>

namespace kiln {

/// Whether two elements may have one address: a stride is within the span of the smaller ones.
bool may_overlap_itself(const Tensor& tensor);

}  // namespace kiln

// `Tensor::assign` is a formula, so the runtime declares it but neither defines nor uses it.
#include <kiln/formula.h>

#include "dsl/format.h"

namespace kiln {
namespace {

// The dot keeps it out of lists of formulas.
const Elementwise copy(
    define_formula("kiln.copy", "Value x", 1, +[](Value x) -> Results { return x; }));

}  // namespace

Tensor Tensor::assign(const Tensor& source) const {
  if (source.device_ != device_) {
    refuse("source", "assign: the source is on {}, but the destination on {}; use copy_from or to",
           source.device_.to_string(), device_.to_string());
  }
  return copy.dtype(dtype_).into(*this)(source.broadcast_to(shape_));
}

}  // namespace kiln

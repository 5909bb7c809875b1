// Writing a tensor's contents may take a formula, so the runtime declares these functions but
// neither defines nor uses them.
#include <kiln/cache.h>
#include <kiln/formula.h>
#include <kiln/language.h>

#include <bit>

#include "dsl/format.h"
#include "dsl/unsigned_dtype.h"
#include "kernels/schedules/walk.h"
#include "runtime/devices/meta/meta_backend.h"
#include "runtime/tensor/overlap.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_transfer.h"

namespace kiln {
namespace {

// The dots keep them out of lists of formulas.
const Elementwise copy(
    define_formula("kiln.copy", "Value x", 1, +[](Value x) -> Results { return x; }));
const Elementwise constant(define_formula(
    "kiln.fill", "Value like, Index bits", 1,
    +[](Value like, Index bits) -> Results { return cast(bits, like.dtype()); }));

/// A view of unsigned integers, through which every NaN keeps its bits and few variants serve all
/// dtypes.
Tensor bits_of(const Tensor& tensor) {
  return TensorAccess::with_dtype(tensor, unsigned_dtype(tensor.dtype().size()));
}

Tensor in_memory_order(const Tensor& dense) {
  return TensorAccess::view(dense, 0, {dense.numel()}, {1});
}

/// A process that may not compile still has the slow way, if the destination is contiguous.
void with_kernel(const Tensor& to, const std::function<void()>& launch,
                 const std::function<void()>& without) {
  try {
    launch();
  } catch (const CacheMiss&) {
    if (!to.is_contiguous()) throw;
    without();
  }
}

void copy_on_device(const Tensor& to, const Tensor& from) {
  if (may_overlap(to, from)) return copy_on_device(to, from.clone());
  if (to.is_contiguous() && from.is_contiguous()) return copy_contiguous(to, from);
  with_kernel(
      to, [&] { copy.into(bits_of(to))(bits_of(from)); }, [&] { copy_through_host(to, from); });
}

void refuse_overlap(const Tensor& tensor, std::string_view function) {
  if (!may_overlap_itself(tensor)) return;
  refuse("", "{}: with the shape {} and the strides {}, the tensor's elements may overlap",
         function, tensor.shape().to_string(), tensor.strides().to_string());
}

}  // namespace

Tensor Tensor::assign(const Tensor& source) const {
  if (source.device_ != device_) {
    refuse("source",
           "assign: the source is on {}, but the destination is on {}; use copy_from or to",
           source.device_.to_string(), device_.to_string());
  }
  return copy.dtype(dtype_).into(*this)(source.broadcast_to(shape_));
}

void Tensor::fill(Number value) const {
  const std::uint64_t bits = encode_checked(value, dtype_);
  if (numel() == 0) return;
  refuse_overlap(*this, "fill");
  const Tensor target = bits_of(is_dense(*this) ? in_memory_order(*this) : *this);
  // The driver repeats a pattern of up to 4 bytes at the speed of memory, and compiles nothing.
  const bool is_one_word = dtype_.size() <= 4 || bits >> 32 == (bits & UINT32_MAX);
  // A longer pattern is slow there, but for this many elements still faster than compiling.
  const bool is_short = numel() <= 1024;
  if (target.is_contiguous() && (is_one_word || is_short || !acts_as_gpu(device_)))
    return fill_contiguous(target, bits);
  with_kernel(
      target, [&] { constant.into(target)(target, std::bit_cast<std::int64_t>(bits)); },
      [&] { fill_contiguous(target, bits); });
}

Tensor Tensor::full(const Shape& shape, Number value, DType dtype, Device device) {
  Tensor tensor = empty(shape, dtype, device);
  tensor.fill(value);
  return tensor;
}

void Tensor::copy_from(const Tensor& source) const {
  if (source.shape_ != shape_ || source.dtype_ != dtype_) {
    refuse("source", "copy_from: the source is {} {}, but the destination is {} {}", source.dtype_,
           source.shape_.to_string(), dtype_, shape_.to_string());
  }
  if (numel() == 0) return;
  refuse_overlap(*this, "copy_from");
  if (source.device_ == device_) return copy_on_device(*this, source);
  if (!is_contiguous()) return copy_on_device(*this, source.to(device_));
  // A GPU gathers its own elements faster than the host could fetch all that lies between them.
  copy_through_host(
      *this, acts_as_gpu(source.device_) && !source.is_contiguous() ? source.clone() : source);
}

Tensor Tensor::to(DType dtype) const {
  return dtype == dtype_ ? clone() : empty(shape_, dtype, device_).assign(*this);
}

Tensor Tensor::to(Device device) const {
  Tensor result = empty(shape_, dtype_, device);
  result.copy_from(*this);
  return result;
}

}  // namespace kiln

// Tensors of random numbers and of ranges. The runtime declares them, but they take formulas.
#include <cmath>

#include "dsl/ops/float_fields.h"
#include "kernels/ops/support.h"

namespace kiln {
namespace {

// `like` gives a call its shape, and is never read. The dots keep them out of lists of formulas.

/// A multiple of the dtype's last place below 1, as rounding could reach 1.
Results trace_uniform(const Value& like, Index seed) {
  const DType dtype = storage_dtype(like);
  const Value high = randint_like(like, seed);
  if (dtype == f64)
    return cast(cast(high, u64) << 21 | randint_like(like, ~seed) >> 11, f64) * 0x1p-53;
  const int digits = FloatFields(dtype).mantissa_bits + 1;
  return cast(high >> (32 - digits), f32) * std::ldexp(1.0, -digits);
}

const Elementwise uniform(define_formula("kiln.rand", "Value like, Index seed", 1, &trace_uniform));
const Elementwise normal(define_formula(
    "kiln.randn", "Value like, Index seed", 1, +[](Value like, Index seed) -> Results {
      const FastMath exact(false);
      return randn_like(like, seed);
    }));
const Elementwise count(define_formula(
    "kiln.arange", "Value like, Index start, Index step", 1,
    +[](Value like, Index start, Index step) -> Results {
      return start + step * element_index(like);
    }));
const Elementwise measure(define_formula(
    "kiln.arange_real", "Value like, Scalar start, Scalar step", 1,
    +[](Value like, Scalar start, Scalar step) -> Results {
      return round_to(fma(cast(element_index(like), f64), step, start), storage_dtype(like));
    }));

Tensor draw(const Elementwise& formula, const char* name, const Shape& shape, DType dtype,
            std::int64_t seed, Device device) {
  if (!dtype.is_float()) refuse("dtype", "{}: the dtype must be a float, not {}", name, dtype);
  const Tensor result = Tensor::empty(shape, dtype, device);
  return formula.into(result)(result, seed);
}

}  // namespace

Tensor Tensor::rand(const Shape& shape, DType dtype, std::int64_t seed, Device device) {
  return draw(uniform, "rand", shape, dtype, seed, device);
}

Tensor Tensor::randn(const Shape& shape, DType dtype, std::int64_t seed, Device device) {
  return draw(normal, "randn", shape, dtype, seed, device);
}

Tensor Tensor::arange(Number stop, DType dtype, Device device) {
  return arange(0, stop, 1, dtype, device);
}

Tensor Tensor::arange(Number start, Number stop, Number step, DType dtype, Device device) {
  const auto refuse_range = [&](std::string_view problem) {
    refuse("step", "arange: {} to {} in steps of {} {}", start.to_string(), stop.to_string(),
           step.to_string(), problem);
  };
  if (!dtype.is_float() && !dtype.is_integer())
    refuse("dtype", "arange: the dtype must be an integer or a float, not {}", dtype);
  const bool is_whole = start.fits(i64) && stop.fits(i64) && step.fits(i64);
  const auto exactly = [&](Number number) -> long double {
    if (is_whole) return static_cast<long double>(static_cast<std::int64_t>(number.encode(i64)));
    return number.to_double();
  };
  // As in PyTorch, the length of a range of floats comes from a quotient of doubles.
  const long double length =
      std::ceil(is_whole ? (exactly(stop) - exactly(start)) / exactly(step)
                         : (stop.to_double() - start.to_double()) / step.to_double());
  if (!(std::abs(length) < 0x1p56))
    refuse_range("has an undefined length, or is too long for a tensor");
  const Tensor result = empty({static_cast<std::int64_t>(std::max(length, 0.0L))}, dtype, device);
  if (dtype.is_float()) return measure.into(result)(result, start.to_double(), step.to_double());

  const auto whole = [](long double number) { return static_cast<std::int64_t>(number); };
  if (!is_whole ||
      (length > 0 && (!start.fits(dtype) ||
                      !Number(whole(exactly(start) + (length - 1) * exactly(step))).fits(dtype))))
    refuse_range(fmt::format("does not fit in {}", dtype));
  return count.into(result)(result, whole(exactly(start)), whole(exactly(step)));
}

}  // namespace kiln

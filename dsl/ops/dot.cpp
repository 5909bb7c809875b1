#include <kiln/dot.h>
#include <kiln/language.h>

#include <array>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

/// Every fp8 number is an f16 and a bf16 too.
Value without_fp8(const Checker& check, const Value& x, const Value& other) {
  const DType dtype = check.number(x).dtype;
  if (dtype.is_encoded()) check.expect_computable(dtype);
  if (!dtype.is_fp8()) return x;
  return check.convert(x, check.number(other).dtype == bf16 ? bf16 : f16);
}

Value trace_dot(const Value& a, const Value& b, const Value* accumulator, Precision precision,
                Location at) {
  const Checker check("dot", at);
  const ValueType left = check.number(a);
  const ValueType right = check.number(b);
  if (left.shape.rank() != 2 || right.shape.rank() != 2 || left.shape[1] != right.shape[0])
    check.fail("it takes tiles of [M, K] and [K, N], not {} and {}", left.to_string(),
               right.to_string());
  if (precision > Precision::tf32) check.fail("the precision is not a value of the enum Precision");

  const std::array<Operand, 2> factors{without_fp8(check, a, b), without_fp8(check, b, a)};
  const DType promoted = check.promote(factors).dtype;
  if (promoted == boolean) check.fail("it takes no booleans; cast them to i8");
  const ValueType result{accumulator_dtype(promoted), {left.shape[0], right.shape[1]}};
  check.expect_tile_shape(result.shape);
  if (accumulator != nullptr) {
    const ValueType given = check.number(*accumulator);
    if (given.dtype != result.dtype || given.shape != result.shape)
      check.fail("the accumulator for {} and {} must be {}, not {}", left.to_string(),
                 right.to_string(), result.to_string(), given.to_string());
  }
  const DType dtype =
      promoted == f16 || promoted == bf16 || promoted == i8 ? promoted : result.dtype;
  return check.emit(Op::dot,
                    {check.convert(factors[0], dtype), check.convert(factors[1], dtype),
                     accumulator != nullptr ? *accumulator : zeros(result.shape, result.dtype, at)},
                    result, attribute::DotPrecision{dtype == f32 ? precision : Precision::ieee});
}

}  // namespace

DType accumulator_dtype(DType operands) {
  if (operands.is_float()) return operands == f64 ? f64 : f32;
  if (operands == u64) return u64;
  return operands == i64 || operands == u32 ? i64 : i32;
}

Value dot(const Value& a, const Value& b, const Value& accumulator, Precision precision,
          Location at) {
  return trace_dot(a, b, &accumulator, precision, at);
}

Value dot(const Value& a, const Value& b, Precision precision, Location at) {
  return trace_dot(a, b, nullptr, precision, at);
}

}  // namespace kiln

// The encoded dtypes, in arithmetic that every device has.
#include <kiln/maths.h>
#include <kiln/packing.h>
#include <kiln/rows.h>

#include <cmath>

#include "dsl/float_format.h"
#include "dsl/ops/float_fields.h"
#include "dsl/ops/real_function.h"

namespace kiln {
namespace {

/// The codes of 0 to 6 grow with the slopes 2, 1 and 1/2 in turn, so a code is the least of three
/// lines. Each is rounded by a sum whose last place is 1, and then stands in its low bits.
Value to_e2m1(const Value& x) {
  const FloatFields fields(x.dtype());
  const double rounder = std::ldexp(1.0, fields.mantissa_bits);
  const Value magnitude = abs(x);
  const Value lowest = fmin(fmin(fma(magnitude, 2, rounder), magnitude + (rounder + 2)),
                            fmin(fma(magnitude, 0.5, rounder + 4), rounder + 7));
  const Value sign = bitcast(x, fields.integer) >> (x.dtype().bits() - 4);
  return (cast(bitcast(lowest, fields.integer), i32) & 7) | (cast(sign, i32) & 8);
}

/// The four bits of a number, in an i32.
Value encode(const Checker& check, const Operand& x, DType dtype) {
  if (!dtype.is_packed()) check.fail("the packed dtype must be f4e2m1x2 or i4x2, not {}", dtype);
  const DType source_dtype = check.number(x).dtype;
  check.expect_computable(source_dtype);
  const Value real = check.copy(check.convert(x, source_dtype == f64 ? f64 : f32));
  return dtype == i4x2 ? cast(round(clamp(real, -8, 7)), i32) & 15 : to_e2m1(real);
}

/// The number in the half of a byte that `half` chooses.
Value decode(const Checker& check, const Operand& packed, const Operand& half) {
  const DType dtype = check.number(packed).dtype;
  if (!dtype.is_packed()) check.fail("it takes f4e2m1x2 or i4x2, not {}", dtype);
  const Value in_top_bits = cast(bitcast(packed.value, u8), i32) << (28 - 4 * half);
  if (dtype == i4x2) return cast(in_top_bits >> 28, i8);
  // The exponent lands in the lowest bits of an f32's, so that subnormals line up.
  return bitcast((in_top_bits >> 6) & static_cast<std::int32_t>(0x81c00000), f32) * 0x1p126;
}

}  // namespace

Value Checker::convert_encoded(const Value& value, DType dtype) const {
  const DType source_dtype = type_of(value).dtype;
  if (source_dtype.is_packed() || dtype.is_packed()) {
    fail("{} cannot be cast to {}, as a byte of {} holds two numbers; use pack or unpack",
         source_dtype, dtype, source_dtype.is_packed() ? source_dtype : dtype);
  }
  const OnUsersLine line(*this);
  if (source_dtype == f8e8m0) {
    const Value code = cast(bitcast(value, u8), u32);
    // The first bit of the mantissa makes a subnormal of the lowest code, and a NaN of the highest.
    const Value bits = code << 23 | where((code == 0) | (code == 0xff), half_binade, 0);
    return convert(bitcast(bits, f32), dtype);
  }
  const Value bits = bitcast(convert(value, f32), u32) & 0x7fffffff;
  const Value code = where(bits <= half_binade, 0, minimum((bits + half_binade) >> 23, 0xff));
  return bitcast(cast(code, u8), dtype);
}

Value detail::pack(const Operand& x, DType dtype) {
  const Checker check("pack", x.location);
  const OnUsersLine line(check);
  const Value code = encode(check, x, dtype);
  const Value placed = where(math::position(x, Groups{2}) == 0, code, code << 4);
  return bitcast(cast(sum(Operand(placed, x.location), Groups{2}), u8), dtype);
}

Value detail::unpack(const Operand& packed) {
  const Checker check("unpack", packed.location);
  const OnUsersLine line(check);
  const Value numbers = decode(check, packed, cast(math::position(packed, Groups{2}), i32));
  check.tracer().unpacked.push_back(Tracer::id_of(packed.value));
  return numbers;
}

Value detail::pack_pair(const Operand& first, const Operand& second, DType dtype) {
  const Checker check("pack_pair", second.location);
  const OnUsersLine line(check);
  check.common_shape(std::array{first, second});
  const Value low = encode(check, first, dtype);
  return bitcast(cast(low | encode(check, second, dtype) << 4, u8), dtype);
}

std::array<Value, 2> detail::unpack_pair(const Operand& packed) {
  const Checker check("unpack_pair", packed.location);
  const OnUsersLine line(check);
  return {decode(check, packed, 0), decode(check, packed, 1)};
}

}  // namespace kiln

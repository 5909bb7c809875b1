// Up to 32 bits, LLVM recognises these forms, and gives each the GPU's own instruction.
#include <kiln/bits.h>
#include <kiln/language.h>

#include "dsl/ops/real_function.h"
#include "dsl/unsigned_dtype.h"

namespace kiln {
namespace {

DType integer_dtype(const Checker& check, std::initializer_list<Operand> operands) {
  return check.promote(operands, TypeRule::integer).dtype;
}

/// From the four products of the halves.
Value high_product(const Value& a, const Value& b) {
  constexpr std::uint64_t half = 0xffffffff;
  const Value lower = (a >> 32) * (b & half) + ((a & half) * (b & half) >> 32);
  const Value upper = (a & half) * (b >> 32) + (lower & half);
  return (a >> 32) * (b >> 32) + (lower >> 32) + (upper >> 32);
}

}  // namespace

Value detail::countr_zero(const Operand& x) {
  const Checker check("countr_zero", x.location);
  const OnUsersLine line(check);
  const Value bits = check.convert(x, integer_dtype(check, {x}));
  return popcount(~bits & (bits - 1));
}

Value detail::bit_reverse(const Operand& x) {
  const Checker check("bit_reverse", x.location);
  const OnUsersLine line(check);
  const DType dtype = integer_dtype(check, {x});
  Value bits = check.copy(check.convert(x, unsigned_dtype(dtype.size())));
  if (dtype.size() == 8) {
    const auto reversed = [](const Value& half) { return cast(bit_reverse(cast(half, u32)), u64); };
    return check.convert(reversed(bits) << 32 | reversed(bits >> 32), dtype);
  }
  const std::uint64_t ones = ~std::uint64_t{0} >> (64 - dtype.bits());
  for (int width = dtype.bits() / 2; width > 0; width /= 2) {
    const std::uint64_t low_halves = ones / ((std::uint64_t{1} << width) + 1);
    bits = (bits & low_halves) << width | ((bits >> width) & low_halves);
  }
  return check.convert(bits, dtype);
}

Value detail::mul_high(const Operand& a, const Operand& b) {
  const Checker check("mul_high", b.location);
  const OnUsersLine line(check);
  const DType dtype = integer_dtype(check, {a, b});
  const Shape shape = check.common_shape(std::array{a, b});
  const Value left = check.convert(a, dtype, shape);
  const Value right = check.convert(b, dtype, shape);
  const bool is_signed = dtype.is_signed_integer();
  if (dtype.size() < 8) {
    const DType wide = dtype.size() < 4 ? (is_signed ? i32 : u32) : (is_signed ? i64 : u64);
    return cast(cast(left, wide) * cast(right, wide) >> dtype.bits(), dtype);
  }
  const Value high = cast(high_product(cast(left, u64), cast(right, u64)), dtype);
  // A negative factor was read as 2^64 too large.
  return is_signed ? high - ((left >> 63) & right) - ((right >> 63) & left) : high;
}

}  // namespace kiln

#include <kiln/number.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "dsl/float_format.h"
#include "dsl/format.h"

namespace kiln {
namespace {

using std::int64_t;
using std::uint64_t;

uint64_t all_bits(DType dtype) { return ~uint64_t{0} >> (64 - dtype.bits()); }
uint64_t largest(DType integer) {
  return all_bits(integer) >> (integer.is_signed_integer() ? 1 : 0);
}
int64_t smallest(DType integer) {
  return integer.is_signed_integer() ? static_cast<int64_t>(~largest(integer)) : 0;
}

/// Exact for the exponents of normal doubles.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

/// Rounds `significand * 2^exponent` once, to nearest even.
uint64_t round_magnitude(uint64_t significand, int exponent, const FloatFormat& format) {
  if (significand == 0) return 0;
  const int leading_zeros = std::countl_zero(significand);
  significand <<= leading_zeros;
  const int leading = exponent + 63 - leading_zeros;  // the power of two of the first bit
  const int binade = std::max(leading, 1 - format.bias());
  const int dropped = 63 - format.mantissa_bits + binade - leading;
  if (dropped > 64) return 0;

  const uint64_t kept = significand >> (dropped - 1) >> 1;
  const uint64_t rest = significand << (64 - dropped);
  const uint64_t half = uint64_t{1} << 63;
  const bool round_up = rest > half || (rest == half && kept % 2 == 1);
  // `kept` still has a normal number's leading bit, which counts one into the exponent field.
  const auto field = static_cast<uint64_t>(binade + format.bias() - 1);
  return std::min<uint64_t>((field << format.mantissa_bits) + kept + (round_up ? 1 : 0),
                            format.overflow());
}

uint64_t encode_narrow(double value, const FloatFormat& format) {
  if (std::isnan(value)) return format.nan();
  const auto bits = std::bit_cast<uint64_t>(value);
  const int field = static_cast<int>(bits >> 52 & 0x7ff);
  const uint64_t significand = (bits << 12 >> 12) | (field != 0 ? uint64_t{1} << 52 : 0);
  return (std::signbit(value) ? format.sign() : 0) |
         round_magnitude(significand, field - 1075, format);
}

double decode_narrow(uint64_t bits, const FloatFormat& format) {
  const uint64_t magnitude = bits & (format.sign() - 1);
  double value = std::numeric_limits<double>::quiet_NaN();
  if (magnitude <= format.largest) {
    const int field = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
    const uint64_t significand =
        magnitude - (static_cast<uint64_t>(field - 1) << format.mantissa_bits);
    value = static_cast<double>(significand) *
            power_of_two(field - format.bias() - format.mantissa_bits);
  } else if (format.has_infinity && magnitude == format.largest + 1) {
    value = std::numeric_limits<double>::infinity();
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

uint64_t encode_e8m0(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(std::abs(value));
  return bits <= half_binade ? 0 : std::min((bits + half_binade) >> 23, 0xffU);
}

/// The first power of two that an integer type cannot hold.
double upper_limit(DType integer) { return power_of_two(std::popcount(largest(integer))); }

uint64_t saturate(double value, DType integer) {
  if (std::isnan(value)) return 0;
  if (value >= upper_limit(integer)) return largest(integer);
  if (value >= 0) return static_cast<uint64_t>(value);
  const double clamped = std::max(value, static_cast<double>(smallest(integer)));
  return static_cast<uint64_t>(static_cast<int64_t>(clamped)) & all_bits(integer);
}

}  // namespace

Number Number::decode(uint64_t bits, DType dtype) {
  bits &= all_bits(dtype);
  if (dtype == f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (dtype == f64) return std::bit_cast<double>(bits);
  if (dtype == f8e8m0) return bits == 0xff ? NAN : power_of_two(static_cast<int>(bits) - 127);
  if (dtype.is_float()) return decode_narrow(bits, format_of(dtype));
  if (dtype == boolean) return bits != 0;
  if (bits > largest(dtype)) return static_cast<int64_t>(bits | ~all_bits(dtype));
  return bits;
}

uint64_t Number::encode(DType dtype) const {
  if (dtype == dtype_ && dtype == i64) return bits_;
  if (dtype == boolean) return to_double() != 0 ? 1 : 0;
  if (dtype == f64) return std::bit_cast<uint64_t>(to_double());
  if (dtype.is_packed()) dtype = u8;
  if (dtype == f8e8m0) return encode_e8m0(static_cast<float>(to_double()));
  if (dtype_ == f64) {
    const double value = to_double();
    if (dtype == f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    return dtype.is_float() ? encode_narrow(value, format_of(dtype)) : saturate(value, dtype);
  }
  if (dtype.is_integer()) return bits_ & all_bits(dtype);

  // An integer goes to a float directly: by way of a double it would be rounded twice.
  const bool negative = dtype_ == i64 && static_cast<int64_t>(bits_) < 0;
  const uint64_t magnitude = negative ? -bits_ : bits_;
  if (dtype == f32) {
    const auto value = static_cast<float>(magnitude);
    return std::bit_cast<std::uint32_t>(negative ? -value : value);
  }
  const FloatFormat format = format_of(dtype);
  return (negative ? format.sign() : 0) | round_magnitude(magnitude, 0, format);
}

bool Number::fits(DType dtype) const {
  if (dtype.is_packed()) dtype = u8;
  if (!dtype.is_integer()) return true;
  if (dtype_ == f64) {
    const double value = to_double();
    return value == std::trunc(value) && value >= static_cast<double>(smallest(dtype)) &&
           value < upper_limit(dtype);
  }
  const auto value = static_cast<int64_t>(bits_);
  return dtype_ == i64 && value < 0 ? value >= smallest(dtype) : bits_ <= largest(dtype);
}

double Number::to_double() const {
  if (dtype_ == f64) return std::bit_cast<double>(bits_);
  return dtype_ == i64 ? static_cast<double>(static_cast<int64_t>(bits_))
                       : static_cast<double>(bits_);
}

std::string Number::to_string() const {
  if (dtype_ == f64) return fmt::to_string(to_double());
  if (dtype_ == boolean) return bits_ != 0 ? "true" : "false";
  return dtype_ == i64 ? fmt::to_string(static_cast<int64_t>(bits_)) : fmt::to_string(bits_);
}

}  // namespace kiln

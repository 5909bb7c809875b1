// Elementwise functions. docs/language.md gives each one's accuracy.
#pragma once

#include <kiln/error.h>
#include <kiln/operations.h>
#include <kiln/value.h>

#include <concepts>
#include <cstdint>
#include <optional>

namespace kiln {

/// In its scope, f32 maths functions, `/` and `sqrt` are traced as fast approximations that are
/// accurate enough for a 16-bit result. `FastMath(false)` forbids them, even for a value that is
/// only stored in 16 bits.
class FastMath {
 public:
  explicit FastMath(bool enabled = true, Location at = Location::current());
  ~FastMath();
  FastMath(const FastMath&) = delete;
  FastMath& operator=(const FastMath&) = delete;

 private:
  std::optional<bool>& setting_;
  std::optional<bool> previous_;
};

namespace detail {
Value pow(const Operand& base, const Operand& exponent, Location at);
Value floor_div(const Operand& a, const Operand& b, Location at);
Value floor_mod(const Operand& a, const Operand& b, Location at);
Value cdiv(const Operand& a, const Operand& b, Location at);
}  // namespace detail

#define KILN_UNARY_FUNCTION(name)                                        \
  inline Value name(const Value& x, Location at = Location::current()) { \
    return detail::elementwise(Op::name, {x}, at);                       \
  }
#define KILN_BINARY_FUNCTION(name, implementation)                        \
  template <class A, class B>                                             \
    requires Operands<A, B>                                               \
  Value name(const A& a, const B& b, Location at = Location::current()) { \
    return implementation;                                                \
  }

KILN_UNARY_FUNCTION(abs)
KILN_UNARY_FUNCTION(floor)
KILN_UNARY_FUNCTION(ceil)
/// To the nearest integer, and halves to the even one.
KILN_UNARY_FUNCTION(round)
KILN_UNARY_FUNCTION(sqrt)
/// 1 / sqrt(x).
KILN_UNARY_FUNCTION(rsqrt)
KILN_UNARY_FUNCTION(exp)
KILN_UNARY_FUNCTION(exp2)
KILN_UNARY_FUNCTION(expm1)
KILN_UNARY_FUNCTION(log)
KILN_UNARY_FUNCTION(log2)
KILN_UNARY_FUNCTION(log1p)
KILN_UNARY_FUNCTION(sin)
KILN_UNARY_FUNCTION(cos)
KILN_UNARY_FUNCTION(atan)
KILN_UNARY_FUNCTION(tanh)
KILN_UNARY_FUNCTION(erf)
KILN_UNARY_FUNCTION(erfc)
/// 1 / (1 + exp(-x)), without overflow.
KILN_UNARY_FUNCTION(sigmoid)

/// The larger and the smaller; NaN if either is NaN.
KILN_BINARY_FUNCTION(maximum, detail::elementwise(Op::maximum, {a, b}, at))
KILN_BINARY_FUNCTION(minimum, detail::elementwise(Op::minimum, {a, b}, at))
/// The larger and the smaller; the other one if either is NaN.
KILN_BINARY_FUNCTION(fmax, detail::elementwise(Op::fmax, {a, b}, at))
KILN_BINARY_FUNCTION(fmin, detail::elementwise(Op::fmin, {a, b}, at))
/// `a` to the power `b`; an integer if both are.
KILN_BINARY_FUNCTION(pow, detail::pow(a, b, at))
/// Python's `//` and `%`: the quotient rounds down, and the remainder has the sign of `b`.
KILN_BINARY_FUNCTION(floor_div, detail::floor_div(a, b, at))
KILN_BINARY_FUNCTION(floor_mod, detail::floor_mod(a, b, at))
/// Integer division that rounds up, for either sign.
KILN_BINARY_FUNCTION(cdiv, detail::cdiv(a, b, at))

#undef KILN_BINARY_FUNCTION
#undef KILN_UNARY_FUNCTION

/// What `frexp` gives: `x` is `mantissa * 2^exponent`, and the exponent is an i32.
struct Frexp {
  Value mantissa;
  Value exponent;
};
/// What `modf` gives. Both parts have the sign of `x`.
struct Modf {
  Value fraction;
  Value whole;
};

// The rest of <cmath>, with C's meanings. These are templates so that a program's own function of
// the same name is preferred.
#define KILN_OPERATION_1(name, op)                       \
  template <class = void>                                \
  Value name(const Operand& x) {                         \
    return detail::elementwise(Op::op, {x}, x.location); \
  }
#define KILN_OPERATION_2(name, op)                          \
  template <class = void>                                   \
  Value name(const Operand& a, const Operand& b) {          \
    return detail::elementwise(Op::op, {a, b}, b.location); \
  }
#define KILN_COMPOSITE_1(Result, name) \
  namespace detail {                   \
  Result name(const Operand& x);       \
  }                                    \
  template <class = void>              \
  Result name(const Operand& x) {      \
    return detail::name(x);            \
  }
#define KILN_COMPOSITE_2(name)                     \
  namespace detail {                               \
  Value name(const Operand& a, const Operand& b);  \
  }                                                \
  template <class = void>                          \
  Value name(const Operand& a, const Operand& b) { \
    return detail::name(a, b);                     \
  }

KILN_OPERATION_1(tan, tan)
KILN_OPERATION_1(asin, asin)
KILN_OPERATION_1(acos, acos)
KILN_OPERATION_1(sinh, sinh)
KILN_OPERATION_1(cosh, cosh)
KILN_OPERATION_1(asinh, asinh)
KILN_OPERATION_1(acosh, acosh)
KILN_OPERATION_1(atanh, atanh)
KILN_OPERATION_1(cbrt, cbrt)
KILN_OPERATION_1(log10, log10)
KILN_OPERATION_1(lgamma, lgamma)
KILN_OPERATION_1(tgamma, tgamma)
KILN_OPERATION_1(trunc, trunc)
KILN_OPERATION_1(fabs, abs)
KILN_OPERATION_1(rint, round)
KILN_OPERATION_1(nearbyint, round)
KILN_OPERATION_2(atan2, atan2)
KILN_OPERATION_2(hypot, hypot)
KILN_OPERATION_2(copysign, copysign)
KILN_OPERATION_2(fmod, remainder)
/// `a` less the nearest multiple of `b`. PyTorch's `remainder` is `floor_mod`.
KILN_OPERATION_2(remainder, ieee_remainder)
KILN_COMPOSITE_2(fdim)
/// The neighbour of `a` on the side of `b`, in the `storage_dtype` of `a`.
KILN_COMPOSITE_2(nextafter)
/// `a * 2^b` for an integer `b`, rounded once.
KILN_COMPOSITE_2(ldexp)
KILN_COMPOSITE_1(Frexp, frexp)
KILN_COMPOSITE_1(Modf, modf)
KILN_COMPOSITE_1(Value, logb)
// These take any dtype that `cast` does.
KILN_COMPOSITE_1(Value, isnan)
KILN_COMPOSITE_1(Value, isinf)
KILN_COMPOSITE_1(Value, isfinite)
KILN_COMPOSITE_1(Value, isnormal)
KILN_COMPOSITE_1(Value, signbit)
/// `FP_NAN`, `FP_INFINITE`, `FP_ZERO`, `FP_SUBNORMAL` or `FP_NORMAL`, as an i32.
KILN_COMPOSITE_1(Value, fpclassify)

#undef KILN_COMPOSITE_2
#undef KILN_COMPOSITE_1
#undef KILN_OPERATION_2
#undef KILN_OPERATION_1

/// `a * b + c`, rounded once.
template <class A, class B, class C>
  requires Operands<A, B, C>
Value fma(const A& a, const B& b, const C& c, Location at = Location::current()) {
  return detail::elementwise(Op::fma, {a, b, c}, at);
}

/// `minimum(maximum(x, low), high)`, except that at a bound all of the gradient is `x`'s.
Value clamp(const Value& x, const Operand& low, const Operand& high,
            Location at = Location::current());

/// `cdiv` on the host: how many blocks of `b` cover `a`. Throws if `b` is 0.
template <std::integral A, std::integral B>
constexpr std::int64_t cdiv(A a, B b) {
  const auto dividend = static_cast<std::int64_t>(a);
  const auto divisor = static_cast<std::int64_t>(b);
  if (divisor == 0) throw ArgumentError("b", "cdiv: the divisor is 0");
  if (divisor == -1) return static_cast<std::int64_t>(-static_cast<std::uint64_t>(dividend));
  const std::int64_t remainder = dividend % divisor;
  return dividend / divisor + (remainder != 0 && (remainder > 0) == (divisor > 0) ? 1 : 0);
}

/// The least power of two that is at least `n`: the smallest tile that covers `n` elements.
constexpr std::int64_t next_power_of_2(std::int64_t n) {
  if (n > std::int64_t{1} << 62)
    throw ArgumentError("n", "next_power_of_2: the result does not fit in 64 bits");
  return n <= 1 ? 1 : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
}

}  // namespace kiln

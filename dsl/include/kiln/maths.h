/// @file
/// Elementwise maths functions, most of them from `<cmath>`.
///
/// docs/maths.md gives the accuracy of each.
#pragma once

#include <kiln/error.h>
#include <kiln/operations.h>
#include <kiln/value.h>

#include <concepts>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace kiln {

/// A guard in whose scope f32 maths functions, `/` and `sqrt` are traced as fast approximations.
/// Those are accurate enough for a 16-bit result. `FastMath(false)` forbids them, even for a value
/// that is only stored in 16 bits.
///
///     const FastMath fast;
///     auto y = tanh(x);
class FastMath {
 public:
  ///@{
  /// The setting holds from construction to destruction. The guard cannot be copied.
  explicit FastMath(bool enabled = true, Location at = Location::current());
  ~FastMath();
  FastMath(const FastMath&) = delete;
  FastMath& operator=(const FastMath&) = delete;
  ///@}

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

/// Returns the absolute value of an integer or a float.
KILN_UNARY_FUNCTION(abs)
///@{
/// Rounds down or up to a whole number. An integer is returned as it is.
KILN_UNARY_FUNCTION(floor)
KILN_UNARY_FUNCTION(ceil)
///@}
/// Rounds to the nearest whole number. Unlike in C, halves go to the even one.
KILN_UNARY_FUNCTION(round)
/// Returns the square root.
KILN_UNARY_FUNCTION(sqrt)
/// Returns `1 / sqrt(x)`.
KILN_UNARY_FUNCTION(rsqrt)
///@{
/// The exponentials and logarithms of `<cmath>`. `expm1` and `log1p` stay accurate near 0.
KILN_UNARY_FUNCTION(exp)
KILN_UNARY_FUNCTION(exp2)
KILN_UNARY_FUNCTION(expm1)
KILN_UNARY_FUNCTION(log)
KILN_UNARY_FUNCTION(log2)
KILN_UNARY_FUNCTION(log1p)
///@}
///@{
/// Trigonometric functions, with angles in radians.
KILN_UNARY_FUNCTION(sin)
KILN_UNARY_FUNCTION(cos)
KILN_UNARY_FUNCTION(atan)
///@}
/// Returns the hyperbolic tangent.
KILN_UNARY_FUNCTION(tanh)
///@{
/// The error function, and its complement `1 - erf(x)`.
KILN_UNARY_FUNCTION(erf)
KILN_UNARY_FUNCTION(erfc)
///@}
/// Returns `1 / (1 + exp(-x))`, without overflow.
KILN_UNARY_FUNCTION(sigmoid)

///@{
/// Returns the larger or the smaller operand, or NaN if either is NaN.
KILN_BINARY_FUNCTION(maximum, detail::elementwise(Op::maximum, {a, b}, at))
KILN_BINARY_FUNCTION(minimum, detail::elementwise(Op::minimum, {a, b}, at))
///@}
///@{
/// Returns the larger or the smaller operand. If one is NaN, it returns the other.
KILN_BINARY_FUNCTION(fmax, detail::elementwise(Op::fmax, {a, b}, at))
KILN_BINARY_FUNCTION(fmin, detail::elementwise(Op::fmin, {a, b}, at))
///@}
/// Returns `a` to the power `b`. The result is an integer if both are.
KILN_BINARY_FUNCTION(pow, detail::pow(a, b, at))
///@{
/// Divides as Python does: the quotient rounds down, and the remainder has the sign of `b`.
KILN_BINARY_FUNCTION(floor_div, detail::floor_div(a, b, at))
KILN_BINARY_FUNCTION(floor_mod, detail::floor_mod(a, b, at))
///@}
/// Divides integers and rounds up, for either sign.
KILN_BINARY_FUNCTION(cdiv, detail::cdiv(a, b, at))

#undef KILN_BINARY_FUNCTION
#undef KILN_UNARY_FUNCTION

/// The result of `frexp`, for which `x` equals `mantissa * 2^exponent`.
struct Frexp {
  Value mantissa;  ///< Its magnitude is from 0.5 to below 1 for a finite, non-zero `x`.
  Value exponent;  ///< The power of two, as an i32.
};
/// The result of `modf`. Both parts have the sign of `x`.
struct Modf {
  Value fraction;  ///< The fractional part.
  Value whole;     ///< The integral part, as a float.
};

// The rest of <cmath> follows, with C's meanings. These are templates so that your own function of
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

///@{
/// Trigonometric functions, with angles in radians.
KILN_OPERATION_1(tan, tan)
KILN_OPERATION_1(asin, asin)
KILN_OPERATION_1(acos, acos)
///@}
///@{
/// The hyperbolic functions and their inverses.
KILN_OPERATION_1(sinh, sinh)
KILN_OPERATION_1(cosh, cosh)
KILN_OPERATION_1(asinh, asinh)
KILN_OPERATION_1(acosh, acosh)
KILN_OPERATION_1(atanh, atanh)
///@}
/// Returns the cube root.
KILN_OPERATION_1(cbrt, cbrt)
/// Returns the logarithm to base 10.
KILN_OPERATION_1(log10, log10)
/// Returns the logarithm of the gamma function's magnitude.
KILN_OPERATION_1(lgamma, lgamma)
/// Returns the gamma function.
KILN_OPERATION_1(tgamma, tgamma)
/// Rounds towards zero.
KILN_OPERATION_1(trunc, trunc)
/// Returns `abs(x)`, under the name that C gives it.
KILN_OPERATION_1(fabs, abs)
///@{
/// Rounds to the nearest whole number, with halves to even, as `round` does.
KILN_OPERATION_1(rint, round)
KILN_OPERATION_1(nearbyint, round)
///@}
/// Returns the angle of the point whose y is `a` and whose x is `b`, in radians.
KILN_OPERATION_2(atan2, atan2)
/// Returns `sqrt(a * a + b * b)`, without intermediate overflow.
KILN_OPERATION_2(hypot, hypot)
/// Returns the magnitude of `a` with the sign of `b`.
KILN_OPERATION_2(copysign, copysign)
/// Returns `a % b`, which has the sign of `a`.
KILN_OPERATION_2(fmod, remainder)
/// Returns `a` minus the nearest multiple of `b`, as in C. PyTorch's `remainder` is `floor_mod`.
KILN_OPERATION_2(remainder, ieee_remainder)
/// Returns `a - b` if that is positive, and otherwise 0.
KILN_COMPOSITE_2(fdim)
/// Returns the next float after `a` towards `b`, in the `storage_dtype` of `a`.
KILN_COMPOSITE_2(nextafter)
/// Returns `a * 2^b` for an integer `b`, rounded once.
KILN_COMPOSITE_2(ldexp)
/// Splits `x` into a mantissa and a power of two.
///
///     auto [mantissa, exponent] = frexp(x);
KILN_COMPOSITE_1(Frexp, frexp)
/// Splits `x` into its fractional and integral parts.
KILN_COMPOSITE_1(Modf, modf)
/// Returns the unbiased exponent of `x`, as a float.
KILN_COMPOSITE_1(Value, logb)
///@{
/// Classifies each element as C does, and returns booleans. `x` may have any dtype that `cast`
/// takes.
KILN_COMPOSITE_1(Value, isnan)
KILN_COMPOSITE_1(Value, isinf)
KILN_COMPOSITE_1(Value, isfinite)
KILN_COMPOSITE_1(Value, isnormal)
KILN_COMPOSITE_1(Value, signbit)
///@}
/// Returns `FP_NAN`, `FP_INFINITE`, `FP_ZERO`, `FP_SUBNORMAL` or `FP_NORMAL`, as an i32. `x` may
/// have any dtype that `cast` takes.
KILN_COMPOSITE_1(Value, fpclassify)

#undef KILN_COMPOSITE_2
#undef KILN_COMPOSITE_1
#undef KILN_OPERATION_2
#undef KILN_OPERATION_1

/// Returns `a * b + c`, rounded once.
template <class A, class B, class C>
  requires Operands<A, B, C>
Value fma(const A& a, const B& b, const C& c, Location at = Location::current()) {
  return detail::elementwise(Op::fma, {a, b, c}, at);
}

/// Returns `minimum(maximum(x, low), high)`. At a bound, all of the gradient goes to `x`.
Value clamp(const Value& x, const Operand& low, const Operand& high,
            Location at = Location::current());

/// Divides on the host and rounds up, to count the blocks of `b` that cover `a`. Throws
/// `ArgumentError` if `b` is 0.
template <std::integral A, std::integral B>
constexpr std::int64_t cdiv(A a, B b) {
  const auto dividend = static_cast<std::int64_t>(a);
  const auto divisor = static_cast<std::int64_t>(b);
  if (divisor == 0) throw ArgumentError("b", "cdiv: the divisor is 0");
  if (divisor == -1) return static_cast<std::int64_t>(-static_cast<std::uint64_t>(dividend));
  const std::int64_t remainder = dividend % divisor;
  return dividend / divisor + (remainder != 0 && (remainder > 0) == (divisor > 0) ? 1 : 0);
}

/// Returns the least power of two that is at least `n`, which is the smallest tile that covers `n`
/// elements. Throws `ArgumentError` if `n` is above 2^62.
constexpr std::int64_t next_power_of_2(std::int64_t n) {
  if (n > std::int64_t{1} << 62)
    throw ArgumentError("n", "next_power_of_2: the result does not fit in 64 bits");
  return n <= 1 ? 1 : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
}

}  // namespace kiln
#pragma GCC visibility pop

/// @file
/// Special functions, and other elementwise functions that C lacks.
///
/// They are in `kiln::math`, where a call on a `Value` finds them. They are templates so that your
/// own function of the same name is preferred. docs/maths.md gives the accuracy of each.
#pragma once

#include <kiln/value.h>

#pragma GCC visibility push(default)
namespace kiln {

namespace detail {
Value sign(const Operand& x);
Value lerp(const Operand& start, const Operand& end, const Operand& weight);
Value logaddexp(const Operand& a, const Operand& b);
Value xlogy(const Operand& x, const Operand& y);
Value sinc(const Operand& x);
Value polygamma(int order, const Operand& x);
Value scaled_bessel_i(int order, const Operand& x);
Value bessel_k(int order, bool scaled, const Operand& x);
}  // namespace detail

namespace math {

#define KILN_FUNCTION(name, implementation) \
  template <class = void>                   \
  Value name(const Operand& x) {            \
    return detail::implementation;          \
  }
#define KILN_OPERATION(name, op) KILN_FUNCTION(name, elementwise(Op::op, {x}, x.location))

/// Returns -1, 0 or 1 in the dtype of `x`. As in PyTorch, a NaN gives 0.
KILN_FUNCTION(sign, sign(x))
/// Returns `sin(pi * x) / (pi * x)`, and 1 at 0.
KILN_FUNCTION(sinc, sinc(x))
/// Returns the inverse of `erf`.
KILN_OPERATION(erfinv, erfinv)
/// Returns `exp(x * x) * erfc(x)`, without overflow.
KILN_OPERATION(erfcx, erfcx)
///@{
/// The cumulative distribution function of the standard normal distribution, and its inverse.
KILN_OPERATION(ndtr, normcdf)
KILN_OPERATION(ndtri, normcdfinv)
///@}
/// Returns the derivative of `lgamma`.
KILN_FUNCTION(digamma, polygamma(0, x))

///@{
/// The Bessel functions of the first kind (J) and the second kind (Y), of orders 0 and 1.
KILN_OPERATION(bessel_j0, j0)
KILN_OPERATION(bessel_j1, j1)
KILN_OPERATION(bessel_y0, y0)
KILN_OPERATION(bessel_y1, y1)
///@}
///@{
/// The modified Bessel functions of the first kind (I) and the second kind (K), of orders 0 and 1.
KILN_OPERATION(bessel_i0, cyl_bessel_i0)
KILN_OPERATION(bessel_i1, cyl_bessel_i1)
KILN_FUNCTION(bessel_k0, bessel_k(0, false, x))
KILN_FUNCTION(bessel_k1, bessel_k(1, false, x))
///@}
///@{
/// The exponentially scaled modified Bessel functions, `exp(-|x|) I(x)` and `exp(x) K(x)`.
KILN_FUNCTION(bessel_i0e, scaled_bessel_i(0, x))
KILN_FUNCTION(bessel_i1e, scaled_bessel_i(1, x))
KILN_FUNCTION(bessel_k0e, bessel_k(0, true, x))
KILN_FUNCTION(bessel_k1e, bessel_k(1, true, x))
///@}

#undef KILN_OPERATION
#undef KILN_FUNCTION

/// Returns a derivative of `digamma`. Its `order` is from 0 to 24.
template <class = void>
Value polygamma(int order, const Operand& x) {
  return detail::polygamma(order, x);
}

/// Returns `start + weight * (end - start)`. The result is exact at both ends.
template <class = void>
Value lerp(const Operand& start, const Operand& end, const Operand& weight) {
  return detail::lerp(start, end, weight);
}

/// Returns `log(exp(a) + exp(b))`, without overflow.
template <class = void>
Value logaddexp(const Operand& a, const Operand& b) {
  return detail::logaddexp(a, b);
}

/// Returns `x * log(y)`, but 0 where `x` is 0 and `y` is not NaN.
template <class = void>
Value xlogy(const Operand& x, const Operand& y) {
  return detail::xlogy(x, y);
}

}  // namespace math
}  // namespace kiln
#pragma GCC visibility pop

// The derivatives of lgamma, which libdevice lacks. Every lane does the same work: the recurrence
// moves the argument up by a fixed number of steps, to where the asymptotic series has converged.
#include <kiln/language.h>
#include <kiln/maths.h>
#include <kiln/special.h>

#include <cmath>
#include <numbers>

#include "dsl/ops/real_function.h"
#include "dsl/trace/tracer.h"

namespace kiln {
namespace {

using std::numbers::pi;

/// The gradients of this order still have coefficients that f32 holds.
constexpr int highest_order = 24;

/// B₂, B₄ and so on.
constexpr std::array bernoulli{1. / 6,       -1. / 30, 1. / 42,      -1. / 30,     5. / 66,
                               -691. / 2730, 7. / 6,   -3617. / 510, 43867. / 798, -174611. / 330};

int steps_for(const Value& x) { return x.dtype() == f64 ? 10 : 4; }
std::size_t terms_for(const Value& x) { return x.dtype() == f64 ? bernoulli.size() : 5; }

/// For x > 0.
Value digamma_of_positive(const Value& x) {
  // The sum of 1 / (x + k) is the logarithmic derivative of their product. A large argument, for
  // which that would overflow, needs no steps.
  const int steps = steps_for(x);
  Value product = x;
  Value slope = full({}, 1, x.dtype());
  for (int k = 1; k < steps; ++k) {
    slope = fma(slope, x + k, product);
    product *= x + k;
  }
  const Value is_large = x >= steps;
  const Value moved = where(is_large, x, x + steps);
  std::vector<double> series(terms_for(x));
  for (std::size_t j = 0; j < series.size(); ++j)
    series[j] = bernoulli[j] / (2 * static_cast<double>(j + 1));
  const Value r = 1 / moved;
  return log(moved) - r * fma(r, polynomial(r * r, series), 0.5) -
         where(is_large, 0, slope / product);
}

/// `scale * base^exponent`, in an order in which nothing underflows before the result does.
Value scaled_power(double scale, const Value& base, int exponent) {
  Value power = scale * base;
  for (int i = 1; i < exponent; ++i) power *= base;
  return power;
}

/// The magnitude of the function for x > 0 and an order from 1.
Value polygamma_of_positive(int order, const Value& x) {
  const double factorial = std::tgamma(order + 1);
  const int steps = steps_for(x) + order;
  std::vector<double> series;
  double binomial = 1;
  for (int j = 1; std::cmp_less_equal(j, terms_for(x)); ++j) {
    binomial *= (order + 2. * j - 2) * (order + 2. * j - 1) / ((2. * j - 1) * 2 * j);
    series.push_back(bernoulli[j - 1] * binomial);
  }
  const Value r = 1 / (x + steps);
  Value sum = scaled_power(factorial / order, r, order) *
              fma(r, fma(r, polynomial(r * r, series), 0.5 * order), 1);
  for (int k = steps - 1; k >= 0; --k) {
    // The later terms are small beside the sum.
    std::optional<FastMath> fast;
    if (k >= 2 && Tracer::current(Location::current()).fast_math != false) fast.emplace();
    sum += scaled_power(factorial, 1 / (x + k), order + 1);
  }
  return sum;
}

/// The numerator and denominator of tan(y) for |y| up to pi / 4, from Lambert's continued fraction.
std::array<Value, 2> tangent_of(const Value& y) {
  const std::size_t depth = y.dtype() == f64 ? 9 : 5;
  // Polynomials in y², from the innermost fraction outwards.
  std::vector<double> above{1};
  std::vector<double> below{1};
  for (std::size_t k = depth - 1; k != 0; --k) {
    std::vector<double> next = below;
    next.resize((depth - k + 1) / 2 + 1);
    for (std::size_t i = 0; i < above.size(); ++i)
      next[i + 1] -= above[i] / static_cast<double>(4 * k * k - 1);
    above = std::exchange(below, next);
  }
  return {y * polynomial(y * y, above), polynomial(y * y, below)};
}

/// The derivative of that order of -pi cot(pi x), which is a polynomial in the cotangent.
Value reflection(int order, const Value& x) {
  std::vector<double> coefficients{0, -pi};
  for (int n = 0; n < order; ++n) {
    std::vector<double> derived(coefficients.size() + 1);
    for (std::size_t k = 1; k < coefficients.size(); ++k) {
      derived[k - 1] -= pi * static_cast<double>(k) * coefficients[k];
      derived[k + 1] -= pi * static_cast<double>(k) * coefficients[k];
    }
    coefficients = std::move(derived);
  }
  // Near a zero of the cotangent, the tangent of the complement is the accurate form.
  const Value offset = x - round(x);
  const Value near_pole = abs(offset) < 0.25;
  const auto [above, below] =
      tangent_of(pi * where(near_pole, offset, copysign(0.5, offset) - offset));
  return polynomial(where(near_pole, below, above) / where(near_pole, above, below), coefficients);
}

Value trace_polygamma(int order, const Operand& argument) {
  const RealFunction f(order == 0 ? "digamma" : "polygamma", {argument});
  const Value& x = f[0];
  const Value is_negative = x < 0;
  const Value mirrored = where(is_negative, 1 - x, x);
  const Value direct =
      order == 0 ? digamma_of_positive(mirrored) : polygamma_of_positive(order, mirrored);
  const bool is_even = order % 2 == 0;
  const Value at_mirrored = order != 0 && is_even ? -direct : direct;
  const Value reflected = reflection(order, x) + (is_even ? at_mirrored : -at_mirrored);
  const double at_pole = order == 0 ? NAN : is_even ? -HUGE_VAL : HUGE_VAL;
  const Value result =
      where(is_negative, where(x - round(x) == 0, at_pole, reflected), at_mirrored);
  // PyTorch's digamma takes a side at each zero.
  return f.finish(
      where(x == 0, order == 0 ? Operand(copysign(HUGE_VAL, -x)) : Operand(at_pole), result),
      [order, x](const Value& gradient, const Value&) {
        return std::vector{gradient * trace_polygamma(order + 1, x)};
      });
}

}  // namespace

Value detail::polygamma(int order, const Operand& x) {
  if (order < 0 || order > highest_order) {
    Checker("polygamma", x.location)
        .fail("the order must be from 0 to {}, but it is {}", highest_order, order);
  }
  return trace_polygamma(order, x);
}

}  // namespace kiln

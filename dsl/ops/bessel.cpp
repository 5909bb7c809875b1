// The modified Bessel functions that libdevice lacks.
#include <kiln/language.h>
#include <kiln/maths.h>
#include <kiln/special.h>

#include <numbers>
#include <ranges>

#include "dsl/ops/real_function.h"

namespace kiln {
namespace {

/// The Chebyshev series of sqrt(x) exp(x) K(x) in 4 / x - 1, for x from 2 and each order. They
/// interpolate values of 40 digits at 60 nodes.
constexpr std::array<std::array<double, 25>, 2> far_k_series{
    {{1.2201515410329777,      -0.0314481013119645,    0.0015698838857300533,
      -0.00012849549581627802, 1.39498137188765e-05,   -1.8317555227191195e-06,
      2.766813639445015e-07,   -4.660489897687948e-08, 8.574034017414225e-09,
      -1.6975345093890614e-09, 3.5773972814003283e-10, -7.957489244477396e-11,
      1.8559491149549264e-11,  -4.514597883374519e-12, 1.1403405882073441e-12,
      -2.9800969231481784e-13, 8.032890775068375e-14,  -2.2275133267462965e-14,
      6.340076476276646e-15,   -1.848593377920907e-15, 5.5120559994043335e-16,
      -1.6782311257549006e-16, 5.2103917776435543e-17, -1.6475805939842632e-17,
      5.3004337711773354e-18},
     {1.3603130952422213,      0.10392373657681724,     -0.002857816859622779,
      0.00019521551847135162,  -1.936197974166083e-05,  2.406484947837217e-06,
      -3.5019606030878126e-07, 5.7410841254500495e-08,  -1.0345762465678097e-08,
      2.0150497551970347e-09,  -4.1903547593419254e-10, 9.218315187605315e-11,
      -2.129967838427791e-11,  5.139639673482343e-12,   -1.2891739609498229e-12,
      3.348419666052243e-13,   -8.976705182010146e-14,  2.4771544242195988e-14,
      -7.0198370892147685e-15, 2.038703166239861e-15,   -6.057047270643018e-16,
      1.8380935752430455e-16,  -5.689462849193648e-17,  1.7940510478863572e-17,
      -5.7567444820733025e-18}}};

/// By Clenshaw's recurrence.
Value chebyshev(const Value& t, std::span<const double> coefficients) {
  const Value twice = 2 * t;
  Value sum = full({}, 0, t.dtype());
  Value previous = sum;
  for (const double coefficient : coefficients.subspan(1) | std::views::reverse)
    previous = std::exchange(sum, fma(twice, sum, coefficient - previous));
  return fma(t, sum, coefficients[0] - previous);
}

/// For x up to 2, from the power series that stand with and without log(x / 2).
Value near_k(int order, const Value& x) {
  std::vector<double> with_logarithm;
  std::vector<double> alone;
  double term = 1;
  double digamma = -std::numbers::egamma;
  for (int k = 1; k <= (x.dtype() == f64 ? 13 : 7); ++k) {
    with_logarithm.push_back(term);
    alone.push_back(term * (digamma + order * 0.5 / k));
    term /= k * (k + order);
    digamma += 1.0 / k;
  }
  const Value q = 0.25 * x * x;
  // Halving a subnormal is not exact.
  const Value logarithm =
      log(where(x < 1, x, 0.5 * x)) - cast(x < 1, x.dtype()) * std::numbers::ln2;
  const Value series = polynomial(q, alone) - logarithm * polynomial(q, with_logarithm);
  return order == 0 ? series : 1 / x - 0.5 * x * series;
}

}  // namespace

Value detail::scaled_bessel_i(int order, const Operand& x) {
  const RealFunction f(order == 0 ? "bessel_i0e" : "bessel_i1e", {x});
  const Value magnitude = abs(f[0]);
  std::vector<double> series{std::numbers::inv_sqrtpi / std::numbers::sqrt2};
  for (int k = 1; k < (f.is_double() ? 11 : 4); ++k)
    series.push_back(series.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k));
  const Value root = rsqrt(magnitude);
  const Value far = root * polynomial(root * root, series);
  const Value near = (order == 0 ? bessel_i0(f[0]) : bessel_i1(f[0])) * exp(-magnitude);
  // Up to here, f32 holds both factors.
  const Value result = where(magnitude < 80, near, order == 0 ? far : copysign(far, f[0]));
  return f.finish(result, [order, x = f[0]](const Value& gradient, const Value& y) {
    const Value other = scaled_bessel_i(1 - order, x);
    const Value slope = order == 0 ? other : other - where(abs(x) < 1e-20, 0.5 * other, y / x);
    return std::vector{gradient * (slope - sign(x) * y)};
  });
}

Value detail::bessel_k(int order, bool scaled, const Operand& x) {
  constexpr std::array names{"bessel_k0", "bessel_k0e", "bessel_k1", "bessel_k1e"};
  const RealFunction f(names[2 * order + (scaled ? 1 : 0)], {x});
  const FastMath exact(false);
  const Value root = rsqrt(f[0]);
  const auto series = std::span(far_k_series[order]).first(f.is_double() ? 25 : 9);
  const Value far = root * chebyshev(4 * root * root - 1, series);
  const Value near = where(f[0] == 0, HUGE_VAL, near_k(order, f[0]));
  const Value result =
      scaled ? where(f[0] <= 2, near * exp(f[0]), far) : where(f[0] <= 2, near, far * exp(-f[0]));
  return f.finish(result, [order, scaled, x = f[0]](const Value& gradient, const Value& y) {
    const Value other = bessel_k(1 - order, scaled, x);
    const Value slope = order == 0 ? -other : -other - y / x;
    return std::vector{gradient * (scaled ? slope + y : slope)};
  });
}

}  // namespace kiln

// How far apart two numbers are, and what is said about it.
#include <kiln/testing.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "dsl/float_format.h"
#include "dsl/format.h"
#include "runtime/testing/subject.h"

namespace kiln::testing {

Tolerance Tolerance::of(DType dtype) {
  if (!dtype.is_float()) return {0, 0};
  return {dtype.size() <= 2 ? 1.0 : 16.0, dtype == f64 ? 1e-14 : 1e-6};
}

bool Tolerance::allows(double got, double want, DType dtype) const {
  return ulp_error(got, want, dtype) <= ulps || std::abs(got - want) <= absolute;
}

double largest_finite(DType dtype) {
  if (dtype == f64) return std::numeric_limits<double>::max();
  if (dtype == f32) return std::numeric_limits<float>::max();
  return Number::decode(
             dtype.is_float() ? format_of(dtype).largest : Number(infinity).encode(dtype), dtype)
      .to_double();
}

double ulp_error(double got, double want, DType dtype) {
  if (std::isnan(got) || std::isnan(want))
    return std::isnan(got) == std::isnan(want) ? 0 : infinity;
  if (got == want) return 0;
  if (!dtype.is_float()) return std::abs(got - want);

  const double largest = largest_finite(dtype);
  const int mantissa_bits = dtype == f64 ? 52 : dtype == f32 ? 23 : format_of(dtype).mantissa_bits;
  const int min_exponent = dtype == f64 ? -1022 : dtype == f32 ? -126 : 1 - format_of(dtype).bias();
  // fp8 saturates. Elsewhere infinity stands for the first power of two that is too large.
  const long double limit = dtype.is_fp8() ? largest : std::ldexp(1.0L, std::ilogb(largest) + 1);
  const long double distance =
      std::clamp<long double>(got, -limit, limit) - std::clamp<long double>(want, -limit, limit);
  const int exponent = std::clamp(std::ilogb(want), min_exponent, std::ilogb(largest));
  return static_cast<double>(std::ldexp(std::abs(distance), mantissa_bits - exponent));
}

std::string show(double value, DType dtype) {
  return dtype.size() == 8 || !dtype.is_float() ? fmt::format("{}", value)
                                                : fmt::format("{:.9g}", value);
}

void assert_close(const Tensor& got, const std::vector<double>& want,
                  std::optional<Tolerance> tolerance, Location at) {
  if (got.numel() != std::ssize(want)) {
    throw Mismatch(fmt::format("{}: the tensor has the shape {}, but {} values are expected",
                               to_string(at), got.shape().to_string(), want.size()));
  }
  const DType dtype = got.dtype();
  const Tolerance bound = tolerance.value_or(Tolerance::of(dtype));
  const std::vector<double> values = got.to_vector<double>();
  const auto error = [&](std::size_t i) { return ulp_error(values[i], want[i], dtype); };
  std::vector<std::size_t> wrong;
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (!bound.allows(values[i], want[i], dtype)) wrong.push_back(i);
  }
  if (wrong.empty()) return;

  const auto line = [&](std::size_t i) {
    return fmt::format("at {} is {}, not {}: off by {:.3g}, or {:.3g} ULP",
                       got.shape().coordinates_of(i).to_string(), show(values[i], dtype),
                       show(want[i], dtype), std::abs(values[i] - want[i]), error(i));
  };
  throw Mismatch(
      fmt::format("{}: {} of {} {} elements are off by more than {} ULP and {}\n  the first, {}\n  "
                  "the worst, {}",
                  to_string(at), wrong.size(), want.size(), dtype, bound.ulps, bound.absolute,
                  line(wrong.front()), line(std::ranges::max(wrong, {}, error))));
}

void assert_close(const Tensor& got, const Tensor& want, std::optional<Tolerance> tolerance,
                  Location at) {
  if (got.shape() != want.shape()) {
    throw Mismatch(fmt::format("{}: the shape is {}, not {}", to_string(at),
                               got.shape().to_string(), want.shape().to_string()));
  }
  assert_close(got, want.to_vector<double>(), tolerance, at);
}

bool Report::passed() const {
  return std::ranges::all_of(findings, [](const Finding& finding) { return finding.failed == 0; });
}

std::string Report::to_string() const {
  std::string text = fmt::format("{}: {}\n", subject, passed() ? "passed" : "FAILED");
  for (const Finding& finding : findings) {
    const std::string count = finding.failed == 0
                                  ? fmt::format("{:6} compared", finding.compared)
                                  : fmt::format("{} of {} wrong", finding.failed, finding.compared);
    text += fmt::format("  {:4}  {:4}  {:17} {}", finding.failed == 0 ? "ok" : "FAIL",
                        finding.dtype, finding.test, count);
    if (finding.worst_ulp != 0) text += fmt::format("  worst {:.3g} ULP", finding.worst_ulp);
    if (!finding.worst.empty()) text += "  " + finding.worst;
    if (finding.ill_conditioned != 0) {
      text += fmt::format("  ({} more pass as ill-conditioned, at up to {:.3g} ULP)",
                          finding.ill_conditioned, finding.worst_ill_conditioned_ulp);
    }
    text += '\n';
  }
  return text;
}

void Report::require() const {
  if (!passed()) throw Mismatch(to_string());
}

std::ostream& operator<<(std::ostream& out, const Report& report) {
  return out << report.to_string();
}

}  // namespace kiln::testing

// What is said about results that differ.
#include <kiln/testing.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "dsl/format.h"
#include "kernels/testing/subject.h"

namespace kiln::testing {

std::string show(double value, DType dtype) {
  return dtype.size() == 8 || !dtype.is_float() ? fmt::format("{}", value)
                                                : fmt::format("{:.9g}", value);
}

Tolerance usual_tolerance(DType dtype, const std::vector<double>& want) {
  double largest = 0;
  for (const double value : want) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  Tolerance bound = Tolerance::of(dtype);
  // Zeros say nothing about the size of what has cancelled.
  if (largest != 0) bound.absolute *= std::min(largest, 1.0);
  return bound;
}

void assert_close(const Tensor& got, const std::vector<double>& want,
                  std::optional<Tolerance> tolerance, Location at) {
  if (got.numel() != std::ssize(want)) {
    throw Mismatch(fmt::format("{}: the tensor has the shape {}, but {} values are expected",
                               to_string(at), got.shape().to_string(), want.size()));
  }
  const DType dtype = got.dtype();
  const Tolerance bound = tolerance.value_or(usual_tolerance(dtype, want));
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
  throw Mismatch(fmt::format(
      "{}: {} of {} {} elements are off by more than {} ULP and {:.3g}\n  the first, {}\n  "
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
      const double worst = finding.worst_ill_conditioned_ulp;
      text += fmt::format(
          "  ({} more pass as ill-conditioned, {})", finding.ill_conditioned,
          std::isinf(worst) ? "some of them as NaN" : fmt::format("at up to {:.3g} ULP", worst));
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

#include "tools/cli/cases/compare.h"

#include <algorithm>
#include <cmath>

#include "dsl/format.h"
#include "kernels/testing/subject.h"
#include "tools/cli/cases/data.h"
#include "tools/cli/cases/fault.h"

namespace kiln::cli {
namespace {

using testing::Tolerance;

/// Empty if all but `spare` elements are within the bound.
std::string describe_difference(const Run::Named& output, const std::vector<double>& want,
                                Tolerance bound, std::size_t spare, const std::string& other_is) {
  const DType dtype = output.tensor.dtype();
  const std::vector<double> got = values_of(output.tensor);
  std::vector<std::size_t> wrong;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!bound.allows(got[i], want[i], dtype)) wrong.push_back(i);
  }
  if (wrong.size() <= spare) return "";
  const std::size_t first = wrong[0];
  return fmt::format("{} on {} is {}, but {} {}; {} of {} elements differ", output.element(first),
                     output.tensor.device().to_string(), testing::show(got[first], dtype),
                     testing::show(want[first], dtype), other_is, wrong.size(), got.size());
}

/// How far rounding may move a result of this case, as a share of the largest in its tensor; 0 if
/// the case has no floats. A kernel may round to its narrowest input's dtype at any step.
double rounding_of(const Run& run) {
  double share = 0;
  for (const Run::Named& named : run.tensors()) {
    const DType dtype = named.tensor.dtype();
    if (!dtype.is_float()) continue;
    const bool is_narrow = dtype.size() <= 2 && (!named.is_output() || !dtype.is_fp8());
    share = std::max(share, !is_narrow ? 0x1p-16 : dtype == f16 ? 0x1p-10 : 0x1p-7);
  }
  return share;
}

/// An output with fewer elements than an input may be a sum of it that cancels. This is how large
/// such a sum would be if its terms had random signs.
double size_of_terms(const Run& run, std::int64_t count) {
  double largest = 0;
  for (const Run::Named& named : run.tensors()) {
    if (!named.initial || !named.tensor.dtype().is_float() || named.tensor.numel() <= count)
      continue;
    double squares = 0;
    for (const double value : values_of(*named.initial))
      squares += std::isfinite(value) ? value * value : 0;
    largest = std::max(largest, std::sqrt(squares / static_cast<double>(count)));
  }
  return largest;
}

}  // namespace

std::string place_of(const Run::Named& named) { return to_string(named.at) + ": "; }

void compare_with_reference(const Run::Named& output, const Run::Expectation& expected,
                            const std::string& source) {
  const std::string place = to_string(expected.at) + ": ";
  if (std::ssize(expected.values) != output.tensor.numel()) {
    throw Fault("reference", fmt::format("{}'{}' has the shape {}, but there are {} values in {}",
                                         place, output.name, output.tensor.shape().to_string(),
                                         expected.values.size(), source));
  }
  const Tolerance bound =
      expected.tolerance.value_or(testing::usual_tolerance(output.tensor.dtype(), expected.values));
  const std::string difference =
      describe_difference(output, expected.values, bound, 0, "in " + source);
  if (!difference.empty()) throw Fault("wrong result", place + difference);
}

void compare_runs(const Run& run, const Run::Named& output, const Tensor& other,
                  const std::string& kind, const std::string& other_is) {
  if (output.tensor.shape() != other.shape()) {
    throw Fault(
        kind, fmt::format("{}'{}' has the shape {}, but {} {}", place_of(output), output.name,
                          output.tensor.shape().to_string(), other.shape().to_string(), other_is));
  }
  const DType dtype = other.dtype();
  const std::vector<double> want = values_of(other);
  const double rounding = rounding_of(run);
  Tolerance bound{Tolerance::of(dtype).ulps, 0};
  for (const double value : want) {
    if (dtype.is_float() && std::isfinite(value))
      bound.absolute = std::max(bound.absolute, rounding * std::abs(value));
  }
  if (dtype.is_float())
    bound.absolute = std::max(bound.absolute, 0x1p-16 * size_of_terms(run, other.numel()));
  // A number that is rounded to an integer may fall on either side of a tie.
  if (rounding != 0 && dtype.is_integer()) bound.ulps = 1;
  const std::size_t spare = rounding != 0 && dtype.is_encoded() ? (want.size() + 15) / 16 : 0;
  const std::string difference = describe_difference(output, want, bound, spare, other_is);
  if (!difference.empty()) throw Fault(kind, place_of(output) + difference);
  if (rounding == 0) compare_low_bits(output, other, kind, other_is);
}

void compare_low_bits(const Run::Named& output, const Tensor& other, const std::string& kind,
                      const std::string& other_is) {
  if (!other.dtype().is_integer() || other.dtype() != output.tensor.dtype()) return;
  const auto got = output.tensor.to_vector<std::int64_t>();
  const auto want = other.to_vector<std::int64_t>();
  const auto [got_at, want_at] = std::ranges::mismatch(got, want);
  if (got_at == got.end()) return;
  throw Fault(kind, fmt::format("{}{} is {}, but {} {}", place_of(output),
                                output.element(got_at - got.begin()), *got_at, *want_at, other_is));
}

Series errors_of(const Run& run, const Run::Named& output, const std::vector<double>& want) {
  const auto input = std::ranges::find_if(run.tensors(), [&](const Run::Named& named) {
    return named.initial && named.role != testing::Case::Role::scratch &&
           named.tensor.shape() == output.tensor.shape();
  });
  const bool has_input = input != run.tensors().end();
  const std::vector<double> xs = has_input ? values_of(*input->initial) : want;
  const std::vector<double> got = values_of(output.tensor);
  Series series{fmt::format("{} in {}, against {}", output.name, output.tensor.dtype(),
                            has_input ? input->name : "its value")};
  for (std::size_t i = 0; i < got.size(); ++i)
    series.points.emplace_back(xs[i], testing::ulp_error(got[i], want[i], output.tensor.dtype()));
  return series;
}

}  // namespace kiln::cli

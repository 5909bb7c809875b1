// The tests that compare numbers: with the reference, with finite differences, and with sums.
#include <algorithm>
#include <cmath>

#include "dsl/format.h"
#include "kernels/testing/subject.h"

namespace kiln::testing {
namespace {

Columns rows_of(const Columns& columns, std::span<const std::size_t> rows) {
  Columns chosen(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (const std::size_t row : rows) chosen[i].push_back(columns[i][row]);
  }
  return chosen;
}

/// How far each result moves if the inputs move by as much as the arithmetic for `dtype` errs. No
/// kernel can be expected to do better: exp(x * y) multiplies the rounding of its product by 80.
Columns sensitivity(const Subject& subject, DType dtype, const Columns& inputs,
                    const Columns& want) {
  const bool has_fast_approximations = dtype.is_float() && dtype.size() <= 2;
  const double nudge = subject.dtype == f64 ? 0x1p-51 : has_fast_approximations ? 0x1p-14 : 0x1p-22;
  Columns total(want.size(), std::vector<double>(inputs[0].size()));
  // The terms of several outputs' gradients may cancel each other. A single gradient only scales.
  for (std::size_t input = subject.num_gradients == 1 ? 1 : 0; input < inputs.size(); ++input) {
    if (!subject.inputs[input].dtype.is_float()) continue;
    std::array<Columns, 2> moved{inputs, inputs};
    for (double& value : moved[0][input]) value *= 1 - nudge;
    for (double& value : moved[1][input]) value *= 1 + nudge;
    moved = {subject.reference(moved[0]), subject.reference(moved[1])};
    for (std::size_t output = 0; output < want.size(); ++output) {
      for (std::size_t row = 0; row < want[output].size(); ++row) {
        const double change = std::fmax(std::abs(moved[0][output][row] - want[output][row]),
                                        std::abs(moved[1][output][row] - want[output][row]));
        if (std::isfinite(change)) total[output][row] += change;
      }
    }
  }
  return total;
}

/// The sum of each output times its gradient, whose derivative a backward computes.
std::vector<double> weighted_sum(const Subject& forward, const Columns& inputs,
                                 const Columns& gradients) {
  const Columns outputs = forward.reference(inputs);
  std::vector<double> sums(inputs[0].size());
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    if (!forward.outputs[output].dtype.is_float()) continue;
    for (std::size_t row = 0; row < sums.size(); ++row)
      sums[row] += gradients[output][row] * outputs[output][row];
  }
  return sums;
}

}  // namespace

Finding test_values(const Subject& subject, const CheckOptions& options) {
  Finding finding{subject.prefix + "values", subject.dtype};
  const Columns inputs = Sampler(subject, options).thorough();
  const Columns got = subject.run(inputs, options.device);
  const Columns want = subject.reference(inputs);
  // This close to the largest number of the arithmetic, any step may overflow.
  const double edge_of_range = largest_finite(subject.dtype == f64 ? f64 : f32) / 16;
  for (std::size_t output = 0; output < got.size(); ++output) {
    const DType dtype = subject.outputs[output].dtype;
    const Tolerance bound = options.tolerance.value_or(usual_tolerance(dtype, want[output]));
    const auto error = [&](std::size_t row) {
      return ulp_error(got[output][row], want[output][row], dtype);
    };
    const auto record = [&](std::size_t row, bool passed) {
      note(finding, passed, error(row), finding.worst_ulp, [&] {
        return fmt::format("at {}: {} is {}, expected {}", subject.describe(inputs, row),
                           subject.outputs[output].name, show(got[output][row], dtype),
                           show(want[output][row], dtype));
      });
    };

    const auto excuse = [&](std::size_t row) {
      ++finding.ill_conditioned;
      finding.worst_ill_conditioned_ulp = std::max(finding.worst_ill_conditioned_ulp, error(row));
    };

    std::vector<std::size_t> doubtful;
    for (std::size_t row = 0; row < inputs[0].size(); ++row, ++finding.compared) {
      const double result = got[output][row];
      const double exact = want[output][row];
      const auto is_huge = [&](const std::vector<double>& column) {
        return std::isfinite(column[row]) && std::abs(column[row]) > edge_of_range;
      };
      const bool nearly_overflows =
          !std::isfinite(result) && (is_huge(want[output]) || std::ranges::any_of(inputs, is_huge));
      if (error(row) <= bound.ulps) {
        record(row, true);
      } else if (nearly_overflows || std::abs(result - exact) <= bound.absolute) {
        excuse(row);
      } else {
        doubtful.push_back(row);
      }
    }
    if (doubtful.empty()) continue;

    const Columns slack =
        sensitivity(subject, dtype, rows_of(inputs, doubtful), rows_of(want, doubtful));
    for (std::size_t i = 0; i < doubtful.size(); ++i) {
      const double exact = want[output][doubtful[i]];
      const double nearest =
          std::clamp(got[output][doubtful[i]], exact - slack[output][i], exact + slack[output][i]);
      if (std::isfinite(nearest) && std::isfinite(exact) &&
          ulp_error(got[output][doubtful[i]], nearest, dtype) <= bound.ulps) {
        excuse(doubtful[i]);
      } else {
        record(doubtful[i], false);
      }
    }
  }
  if (!options.tolerance && finding.failed == 0 && 2 * finding.ill_conditioned > finding.compared) {
    finding.failed = std::exchange(finding.ill_conditioned, 0);
    finding.worst_ulp = finding.worst_ill_conditioned_ulp;
    finding.worst =
        "most results are too ill-conditioned to compare; narrow the inputs' range, or give a "
        "tolerance";
  }
  return finding;
}

Finding test_derivative(const Subject& forward, const Subject& backward, bool from_output,
                        const CheckOptions& options) {
  Finding finding{from_output ? "output derivative" : "derivative", f64};
  const Columns samples = Sampler(backward, options).ordinary(4096, 8);
  const auto split = samples.begin() + static_cast<std::ptrdiff_t>(backward.num_gradients);
  const Columns gradients(samples.begin(), split);
  Columns inputs(split, samples.end());
  // Some come close to 0, and some reach a few hundred, past the usual clamps and thresholds.
  std::mt19937 random;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (!forward.inputs[input].dtype.is_float()) continue;
    for (double& value : inputs[input]) {
      const double moved =
          value * std::array{1.0, 1.0, std::abs(value) / 64, value * value / 2}[random() % 4];
      if (moved >= options.min && moved <= options.max) value = moved;
    }
  }
  Columns given = gradients;
  given.insert(given.end(), inputs.begin(), inputs.end());
  const Columns shown = given;
  if (from_output) given[gradients.size()] = forward.reference(inputs)[0];
  const Columns got = backward.reference(given);

  constexpr double step = 0x1p-22;
  const std::vector<double> middle = weighted_sum(forward, inputs, gradients);
  double worst = 0;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (!forward.inputs[input].dtype.is_float()) continue;
    const auto sums_at = [&](double shift) {
      Columns moved = inputs;
      for (double& value : moved[input]) value += shift;
      return weighted_sum(forward, moved, gradients);
    };
    const std::vector<double> below = sums_at(-step);
    const std::vector<double> above = sums_at(step);
    // A jump on either side leaves those three on a line, but hardly a fourth.
    constexpr double part = 0.375;
    const std::vector<double> between = sums_at(part * step);
    for (std::size_t row = 0; row < middle.size(); ++row) {
      const double slope = (above[row] - below[row]) / (2 * step);
      const double bend = std::abs(above[row] - 2 * middle[row] + below[row]) / step;
      const double allowed = 1e-5 * std::abs(slope) + 1e-7 * (1 + std::abs(middle[row]));
      if (!std::isfinite(slope) || !(bend <= 100 * allowed)) continue;  // A kink, a step or a pole.
      if (!(std::abs((between[row] - middle[row]) / (part * step) - slope) <= 100 * allowed))
        continue;
      ++finding.compared;
      const double distance = std::abs(got[input][row] - slope);
      if (distance <= allowed + bend) continue;
      note(finding, false, std::isnan(distance) ? HUGE_VAL : distance, worst, [&] {
        return fmt::format("at {}: {} is {:.7g}, but finite differences give {:.7g}",
                           backward.describe(shown, row), backward.outputs[input].name,
                           got[input][row], slope);
      });
    }
  }
  if (finding.compared == 0) {
    finding.failed = 1;
    finding.worst = nowhere_smooth;
  }
  return finding;
}

Finding test_sums(const Subject& backward, const CheckOptions& options) {
  constexpr std::int64_t rows = 67;
  constexpr std::int64_t width = 136;
  Finding finding{"gradient sums", backward.dtype};
  const DType dtype = backward.outputs.back().dtype;
  const Tolerance bound = options.tolerance.value_or(Tolerance::of(dtype));
  Sampler sampler(backward, options);
  for (const Shape& shape : {Shape{1, width}, Shape{rows, 1}}) {
    Columns columns = sampler.ordinary(rows * width);
    const Tensor small = Tensor::from(sampler.ordinary_column(columns.size() - 1, shape.numel()),
                                      backward.inputs.back().dtype, options.device)
                             .reshape(shape);
    columns.back() = small.broadcast_to({rows, width}).to_vector<double>();
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    inputs.reserve(columns.size());
    outputs.reserve(backward.outputs.size());
    for (std::size_t i = 0; i + 1 < columns.size(); ++i)
      inputs.push_back(Tensor::from(columns[i], backward.inputs[i].dtype, options.device)
                           .reshape({rows, width}));
    inputs.push_back(small);
    for (std::size_t i = 0; i < backward.outputs.size(); ++i)
      outputs.push_back(Tensor::zeros(inputs[backward.num_gradients + i].shape(),
                                      backward.outputs[i].dtype, options.device));
    backward.launch(inputs, outputs);

    const std::vector<double> got = outputs.back().to_vector<double>();
    const std::vector<double> terms = backward.reference(columns).back();
    std::vector<double> sums(got.size());
    std::vector<double> magnitudes(got.size());
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const std::size_t place = shape[0] == 1 ? i % width : i / width;
      sums[place] += terms[i];
      magnitudes[place] += std::abs(terms[i]) + 1;
    }
    // The terms' own errors add up: each is that of f32, or of the fast approximations.
    const double per_term = dtype == f64 ? 1e-14 : dtype == f32 ? 2e-6 : 0x1p-13;
    for (std::size_t i = 0; i < got.size(); ++i, ++finding.compared) {
      const double error = ulp_error(got[i], sums[i], dtype);
      if (error <= bound.ulps || std::abs(got[i] - sums[i]) <= per_term * magnitudes[i]) continue;
      note(finding, false, error, finding.worst_ulp, [&] {
        return fmt::format("element {} of {} {} is {}, expected {}", i,
                           backward.outputs.back().name, shape.to_string(), show(got[i], dtype),
                           show(sums[i], dtype));
      });
    }
  }
  return finding;
}

}  // namespace kiln::testing

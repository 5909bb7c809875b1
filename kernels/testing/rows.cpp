// The tests of a formula that reduces: its values and gradients on rows of several lengths and
// layouts, against its own evaluation in f64, and that evaluation against finite differences.
#include <algorithm>
#include <numeric>

#include "kernels/formula/sample_arguments.h"
#include "kernels/testing/subject.h"

namespace kiln::testing {
namespace {

using std::int64_t;

/// A tensor of two dimensions on the host; absent if it has no dtype.
struct Matrix {
  std::optional<DType> dtype = std::nullopt;
  Shape shape = {};
  std::vector<double> values = {};
};
using Matrices = std::vector<Matrix>;

struct RowCase {
  enum class Layout : std::uint8_t { plain, by_columns, with_gaps };

  const char* name;
  int64_t rows;
  int64_t length;
  Layout layout = Layout::plain;
  bool has_optional_inputs = true;
  /// Whether the last input has one row for all.
  bool repeats_last_input = false;
};

constexpr std::array cases{
    RowCase{"short rows", 37, 5},
    RowCase{"rows in registers", 3, 1001, RowCase::Layout::plain, false},
    RowCase{"one long row", 1, 70'001},
    RowCase{"transposed rows", 40, 72, RowCase::Layout::by_columns},
    RowCase{"gaps and a broadcast", 37, 136, RowCase::Layout::with_gaps, true, true}};

Tensor upload(const Matrix& matrix, DType dtype, Device device, RowCase::Layout layout) {
  Tensor plain = Tensor::from(matrix.values, dtype, device).reshape(matrix.shape);
  if (layout == RowCase::Layout::plain) return plain;
  const auto [rows, length] = std::pair(matrix.shape[0], matrix.shape[1]);
  const Tensor view =
      layout == RowCase::Layout::by_columns
          ? Tensor::zeros({length, rows}, dtype, device).transpose(0, 1)
          : Tensor::zeros({rows, length + 11}, dtype, device).slice(1, 3, length + 3);
  return view.assign(plain);
}

Matrices download(const std::vector<Tensor>& tensors) {
  Matrices matrices;
  for (const Tensor& tensor : tensors)
    matrices.push_back({tensor.dtype(), tensor.shape(), tensor.to_vector<double>()});
  return matrices;
}

/// The largest finite magnitude in each.
std::vector<double> largest_of_rows(const Matrix& matrix) {
  std::vector<double> largest(matrix.shape[0]);
  for (std::size_t i = 0; const double value : matrix.values) {
    double& row_largest = largest[i++ / matrix.shape[1]];
    if (std::isfinite(value)) row_largest = std::max(row_largest, std::abs(value));
  }
  return largest;
}

/// A formula or its backward, with all of its arguments but the tensors.
class RowSubject {
 public:
  RowSubject(const Formula& formula, const SampleArguments& arguments, const Matrices& inputs,
             bool smooth)
      : formula(formula), arguments_(arguments) {
    std::vector<DType> dtypes;
    for (const Matrix& input : inputs) dtypes.push_back(input.dtype.value_or(f32));
    wide_ = in_f64(formula, dtypes, smooth);
  }

  Matrices run(const Matrices& inputs, Device device, RowCase::Layout layout) const {
    std::vector<std::optional<Tensor>> tensors;
    for (const Matrix& input : inputs)
      tensors.push_back(input.dtype ? std::optional(upload(input, *input.dtype, device, layout))
                                    : std::nullopt);
    return download(formula.call(arguments_.with(tensors)));
  }

  Matrices reference(const Matrices& inputs) const {
    std::vector<std::optional<Tensor>> tensors(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (const std::optional<DType> dtype = inputs[i].dtype)
        tensors[i] = upload(inputs[i], dtype->is_float() ? f64 : *dtype, Device::interpreter(),
                            RowCase::Layout::plain);
    }
    return download(wide_->call(arguments_.with(tensors), {.dtype = f64}));
  }

  /// A backward has no result for an absent input.
  std::vector<std::string> result_names(const Matrices& inputs) const {
    const Formula::State& state = formula.state();
    std::vector<std::string> names;
    for (int i = 0; i < state.definition.num_outputs; ++i) {
      if (state.num_gradients == 0 || inputs[state.num_gradients + i].dtype)
        names.push_back(formula.kernel().definition().parameters[inputs.size() + i].name);
    }
    return names;
  }

  const Formula& formula;

 private:
  const SampleArguments& arguments_;
  std::shared_ptr<const Formula> wide_;
};

class RowTests {
 public:
  RowTests(const Formula& formula, const CheckOptions& options, DType dtype)
      : formula_(formula),
        options_(options),
        dtype_(dtype),
        arguments_(formula, options.arguments, dtype),
        dtypes_(input_dtypes(formula, options.input_dtypes, dtype)) {}

  /// Gives whether the formula has gradients in this dtype.
  bool test_values(std::vector<Finding>& findings) {
    std::array found{Finding{"values", dtype_}, Finding{"layouts", dtype_},
                     Finding{"gradient values", dtype_}, Finding{"gradient layouts", dtype_}};
    for (const RowCase& shape : cases) {
      const std::size_t test = shape.layout == RowCase::Layout::plain ? 0 : 1;
      const Matrices inputs = sample_inputs(shape, /*all_positive=*/shape.rows == 1);
      const Matrices outputs = compare(formula_, inputs, shape, found.at(test));
      const bool has_floats = std::ranges::any_of(
          outputs, [](const Matrix& output) { return output.dtype->is_float(); });
      if (options_.gradients && dtype_.is_float() && has_floats)
        compare(formula_.derivative(), with_gradients(outputs, inputs), shape, found.at(2 + test));
    }
    std::ranges::copy_if(found, std::back_inserter(findings),
                         [](const Finding& finding) { return finding.compared != 0; });
    return found[2].compared != 0;
  }

  /// Along random directions, as each input element moves a whole row.
  Finding test_derivative() {
    Finding finding{"derivative", f64};
    double worst = 0;
    for (int trial = 0; trial < 16; ++trial) {
      const Matrices inputs =
          sample_inputs({"", 2, 11, RowCase::Layout::plain, true, trial % 4 >= 2}, trial % 2 == 0);
      const RowSubject& forward = smooth(0, formula_, inputs);
      const Matrices all = with_gradients(
          forward.run(inputs, Device::interpreter(), RowCase::Layout::plain), inputs);
      const RowSubject& backward = smooth(1, formula_.derivative(), all);
      const Matrices gradients = backward.reference(all);
      for (std::size_t input = 0; input < inputs.size(); ++input) {
        if (!inputs[input].dtype->is_float()) continue;
        const std::vector<double> direction = noise(inputs[input].values.size());
        const auto weighted_sum = [&](double shift) {
          Matrices moved = inputs;
          for (std::size_t i = 0; i < direction.size(); ++i)
            moved[input].values[i] += shift * direction[i];
          double total = 0;
          for (std::size_t i = 0; const Matrix& output : forward.reference(moved)) {
            if (const Matrix& weights = all[i++]; weights.dtype)
              total += dot(output.values, weights.values);
          }
          return total;
        };
        constexpr double step = 0x1p-20;
        const double middle = weighted_sum(0);
        const double above = weighted_sum(step);
        const double below = weighted_sum(-step);
        const double slope = (above - below) / (2 * step);
        const double bend = std::abs(above - 2 * middle + below) / step;
        const double allowed = 1e-5 * std::abs(slope) + 1e-7 * (1 + std::abs(middle));
        if (!std::isfinite(slope) || !(bend <= 100 * allowed))
          continue;  // A kink, a step or a pole.
        ++finding.compared;
        const double got = dot(gradients[input].values, direction);
        if (std::abs(got - slope) <= allowed + bend) continue;
        note(finding, false, std::isnan(got) ? infinity : std::abs(got - slope), worst, [&] {
          return fmt::format(
              "along a random direction {} is {:.7g}, but finite differences give {:.7g}",
              backward.result_names(all)[input], got, slope);
        });
      }
    }
    if (finding.compared == 0) {
      finding.failed = 1;
      finding.worst = nowhere_smooth;
    }
    return finding;
  }

 private:
  static double dot(const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  const RowSubject& smooth(std::size_t order, const Formula& formula, const Matrices& inputs) {
    if (!smooth_.at(order)) smooth_.at(order).emplace(formula, arguments_, inputs, true);
    return *smooth_.at(order);
  }

  std::vector<double> noise(std::size_t count) {
    std::vector<double> values(count);
    for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random_);
    return values;
  }

  /// Every other row is positive, for formulas that take logarithms or roots.
  Matrices sample_inputs(const RowCase& shape, bool all_positive) {
    const int64_t length = arguments_.row_length(dtypes_, shape.length);
    Subject parts;
    for (const DType dtype : dtypes_) parts.inputs.push_back({"", dtype});
    Sampler sampler(parts, options_, random_());
    Matrices inputs(dtypes_.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!shape.has_optional_inputs &&
          formula_.definition().parameters[formula_.state().inputs[i]].is_optional)
        continue;
      Matrix& input = inputs[i] = {dtypes_[i], {shape.rows, length}};
      if (holds_positions(formula_, i)) {
        input.shape[1] = 1;
        for (int64_t row = 0; row < shape.rows; ++row)
          input.values.push_back(static_cast<double>(random_() % length));
        continue;
      }
      if (shape.repeats_last_input && i != 0 && i + 1 == inputs.size()) input.shape[0] = 1;
      input.values = sampler.ordinary_column(i, input.shape.numel());
      for (int64_t j = 0; j < input.shape.numel(); ++j) {
        double& value = input.values[j];
        if ((all_positive || j / length % 2 == 0) && std::abs(value) <= options_.max)
          value = std::abs(value);
      }
    }
    return inputs;
  }

  /// An fp8 output has a wider gradient, and an integer has none.
  Matrices with_gradients(Matrices outputs, const Matrices& inputs) {
    for (Matrix& output : outputs) {
      if (!output.dtype->is_float()) {
        output = {};
        continue;
      }
      if (output.dtype->is_fp8()) output.dtype = dtype_;
      output.values = noise(output.values.size());
      for (double& value : output.values) value = rounded(value, *output.dtype);
    }
    outputs.insert(outputs.end(), inputs.begin(), inputs.end());
    return outputs;
  }

  Matrices compare(const Formula& formula, const Matrices& inputs, const RowCase& shape,
                   Finding& finding) {
    const RowSubject subject(formula, arguments_, inputs, false);
    Matrices got = subject.run(inputs, options_.device, shape.layout);
    const Matrices want = subject.reference(inputs);
    for (std::size_t output = 0; output < got.size(); ++output) {
      const DType dtype = *got[output].dtype;
      const Tolerance bound = options_.tolerance.value_or(Tolerance::of(dtype));
      const std::vector<double>& values = got[output].values;
      const std::vector<double>& exact = want[output].values;
      const auto error = [&](std::size_t i) { return ulp_error(values[i], exact[i], dtype); };
      const auto record = [&](std::size_t i, bool passed) {
        note(finding, passed, error(i), finding.worst_ulp, [&] {
          return fmt::format("with {}, at {}: {} is {}, expected {}", shape.name,
                             got[output].shape.coordinates_of(i).to_string(),
                             subject.result_names(inputs)[output], show(values[i], dtype),
                             show(exact[i], dtype));
        });
      };
      const auto excuse = [&](std::size_t i) {
        ++finding.ill_conditioned;
        finding.worst_ill_conditioned_ulp = std::max(finding.worst_ill_conditioned_ulp, error(i));
      };
      std::vector<std::size_t> doubtful;
      for (std::size_t i = 0; i < values.size(); ++i, ++finding.compared)
        error(i) <= bound.ulps ? record(i, true) : doubtful.push_back(i);

      // A sum may cancel, so a result passes if it is as far off as slightly different inputs put
      // it.
      const double nudge = dtype_ == f64 ? 0x1p-48 : dtype.size() <= 2 ? 0x1p-13 : 0x1p-20;
      for (int trial = 0; trial < max_trials && !doubtful.empty(); ++trial) {
        const std::vector<double> moved = subject.reference(nudged(inputs, nudge))[output].values;
        std::erase_if(doubtful, [&](std::size_t i) {
          const double slack = 2 * std::abs(moved[i] - exact[i]);
          if (!std::isfinite(slack) || !std::isfinite(values[i]) ||
              ulp_error(values[i], std::clamp(values[i], exact[i] - slack, exact[i] + slack),
                        dtype) > bound.ulps)
            return false;
          excuse(i);
          return true;
        });
      }
      // No input shows terms that always cancel, as those of a normalisation's gradient do; nor a
      // tie that a rounding midway has made exact.
      const std::vector<double> largest = largest_of_rows(want[output]);
      const double share = dtype_ == f64 ? 0x1p-47 : 0x1p-18;
      const bool may_be_ties =
          dtype.is_integer() && dtype.size() == 1 && doubtful.size() <= values.size() / 100;
      for (const std::size_t i : doubtful) {
        const double allowed =
            std::max(bound.absolute, dtype.is_float() ? share * largest[i / got[output].shape[1]]
                                     : may_be_ties    ? 1
                                                      : 0);
        std::abs(values[i] - exact[i]) <= allowed ? excuse(i) : record(i, false);
      }
    }
    return got;
  }

  Matrices nudged(Matrices inputs, double share) {
    for (Matrix& input : inputs) {
      if (!input.dtype || !input.dtype->is_float()) continue;
      // All elements also move together, as they do under the error of a factor that they share.
      const double common = noise(1)[0];
      const std::vector<double> individual = noise(input.values.size());
      for (std::size_t i = 0; i < individual.size(); ++i)
        input.values[i] *= 1 + share * (individual[i] + common);
    }
    return inputs;
  }

  static constexpr int max_trials = 24;

  const Formula& formula_;
  const CheckOptions& options_;
  DType dtype_;
  SampleArguments arguments_;
  std::vector<DType> dtypes_;
  std::array<std::optional<RowSubject>, 2> smooth_;
  std::mt19937_64 random_{1};
};

}  // namespace

std::vector<Finding> test_rows(const Formula& formula, const CheckOptions& options) {
  std::vector<Finding> findings;
  bool has_gradients = false;
  for (const DType dtype : options.dtypes)
    has_gradients |= RowTests(formula, options, dtype).test_values(findings);
  if (has_gradients && options.finite_differences)
    findings.push_back(RowTests(formula, options, f64).test_derivative());
  return findings;
}

}  // namespace kiln::testing

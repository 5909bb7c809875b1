// Regression tests for formulas and elementwise kernels, from any test framework. `kiln check` is
// built on it.
//
//     TEST_CASE("swish") {
//       auto report = kiln::testing::check(swish, [](double x) { return x / (1 + std::exp(-x)); });
//       CHECK_MESSAGE(report.passed(), report);
//     }
#pragma once

#include <kiln/case.h>  // IWYU pragma: export
#include <kiln/config.h>
#include <kiln/formula.h>
#include <kiln/tolerance.h>

#include <functional>
#include <iosfwd>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln::testing {

/// What `assert_close` and `Report::require` throw.
struct Mismatch : Error {
  using Error::Error;
};

/// Throws a `Mismatch` that says how many elements differ, where and by how much. `want` is in
/// row-major order. Elements are compared as doubles. Without a tolerance, the bounds are
/// `Tolerance::of`, but the absolute one shrinks with the largest of `want` if that is below 1.
void assert_close(const Tensor& got, const std::vector<double>& want,
                  std::optional<Tolerance> tolerance = std::nullopt,
                  Location at = Location::current());
void assert_close(const Tensor& got, const Tensor& want,
                  std::optional<Tolerance> tolerance = std::nullopt,
                  Location at = Location::current());

/// A function of one double for each input. It returns a double, or an array of one for each
/// output.
struct Reference {
  template <class Function, class Signature = decltype(std::function(std::declval<Function>()))>
  Reference(Function function) : Reference(Signature(std::move(function))) {}

  template <class Result, class... Doubles>
  Reference(std::function<Result(Doubles...)> function) : num_inputs(sizeof...(Doubles)) {
    if constexpr (!std::is_arithmetic_v<Result>) num_outputs = std::tuple_size_v<Result>;
    evaluate = [function](const double* inputs, double* outputs) {
      const Result result = [&]<std::size_t... I>(std::index_sequence<I...>) {
        return function(inputs[I]...);
      }(std::index_sequence_for<Doubles...>{});
      if constexpr (std::is_arithmetic_v<Result>) {
        outputs[0] = static_cast<double>(result);
      } else {
        std::copy(result.begin(), result.end(), outputs);
      }
    };
  }

  std::size_t num_inputs;
  std::size_t num_outputs = 1;
  std::function<void(const double*, double*)> evaluate;
};

struct CheckOptions {
  Device device = default_device();
  /// Each is tried as the dtype of all inputs.
  std::vector<DType> dtypes = {f16, bf16, f32, f64};
  /// Values for a formula's scalars and constants. One that has no default either is 0.75 if it is
  /// a Scalar, 3 if an Index, false if a bool, and the inputs' dtype if a DType.
  Config arguments = {};
  std::optional<Tolerance> tolerance = std::nullopt;
  /// Inputs outside this range are not tried.
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  bool gradients = true;
  /// Turn it off for a backward that is not meant to be the derivative.
  bool finite_differences = true;
  /// The dtypes of inputs that do not take the one being tried, as in `{{"mask", boolean}}`.
  Config input_dtypes = {};
};

/// The outcome of one test in one dtype.
struct Finding {
  /// For example "values", "gradient layouts" or "derivative"; docs/testing.md lists them.
  std::string test;
  DType dtype;
  std::size_t compared = 0;
  std::size_t failed = 0;
  /// Those that passed only as they cancel, or as they are within the effect of rounding the
  /// inputs.
  std::size_t ill_conditioned = 0;
  double worst_ill_conditioned_ulp = 0;
  /// The worst error of those that failed, or if none did, of those that are not ill-conditioned.
  double worst_ulp = 0;
  /// Its inputs and results.
  std::string worst = {};
};

struct Report {
  /// For example "elu(alpha=1) on cuda:0".
  std::string subject;
  std::vector<Finding> findings;

  bool passed() const;
  /// A line for each finding.
  std::string to_string() const;
  /// Throws a `Mismatch` unless it passed.
  void require() const;
};

std::ostream& operator<<(std::ostream& out, const Report& report);

/// Compares a formula with its own evaluation in f64, and its backward with finite differences.
Report check(const Formula& formula, const CheckOptions& options = {});
/// The same, but the forward is compared with `reference`.
Report check(const Formula& formula, const Reference& reference, const CheckOptions& options = {});

/// Launches a block-style kernel on contiguous tensors of one dimension, size and dtype.
using Launch =
    std::function<void(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs)>;
Report check(const Launch& launch, const Reference& reference, const CheckOptions& options = {});

}  // namespace kiln::testing

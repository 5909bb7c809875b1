/// @file
/// Regression tests for formulas and elementwise kernels, for use in any test framework.
///
/// `kiln check` is built on these functions.
///
///     TEST_CASE("silu") {
///       auto report = testing::check(ops::silu, [](double x) { return x / (1 + std::exp(-x)); });
///       CHECK_MESSAGE(report.passed(), report);
///     }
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

#pragma GCC visibility push(default)
namespace kiln::testing {

/// The exception that `assert_close` and `Report::require` throw.
struct Mismatch : Error {
  using Error::Error;
};

///@{
/// Compares `got` with `want` as doubles. If they differ, it throws a `Mismatch` that says in how
/// many elements, where and by how much. A vector is in row-major order.
///
/// The default bounds are `Tolerance::of`. If the largest magnitude in `want` is below 1, the
/// default absolute bound shrinks with it.
///
///     testing::assert_close(ops::relu(Tensor::from({-1, 2}, f32)), std::vector{0.0, 2.0});
void assert_close(const Tensor& got, const std::vector<double>& want,
                  std::optional<Tolerance> tolerance = std::nullopt,
                  Location at = Location::current());
void assert_close(const Tensor& got, const Tensor& want,
                  std::optional<Tolerance> tolerance = std::nullopt,
                  Location at = Location::current());
///@}

/// A reference implementation on the host. It takes one double for each input, and returns a
/// double, or an array with one for each output.
struct Reference {
  ///@{
  /// Wraps a function, and takes the numbers of inputs and outputs from its signature.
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
  ///@}

  std::size_t num_inputs;       ///< How many doubles the function takes.
  std::size_t num_outputs = 1;  ///< How many doubles it returns.
  /// Calls the function on an array of inputs, and fills an array of outputs.
  std::function<void(const double*, double*)> evaluate;
};

/// The options of `check`.
struct CheckOptions {
  /// The device that is tested.
  Device device = default_device();
  /// The dtypes to try. Each in turn is the dtype of all inputs.
  std::vector<DType> dtypes = {f16, bf16, f32, f64};
  /// Values for a formula's scalars and constants. One that is not given here takes its default.
  /// Without a default, a `Scalar` is 0.75, an `Index` is 3, a bool is false and a `DType` is that
  /// of the inputs.
  Config arguments = {};
  /// Error bounds in place of `Tolerance::of`.
  std::optional<Tolerance> tolerance = std::nullopt;
  ///@{
  /// The range of the inputs that are tried.
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  ///@}
  /// Whether the backward is tested too.
  bool gradients = true;
  /// Whether the backward is compared with finite differences. Turn it off for a backward that is
  /// not meant to be the derivative.
  bool finite_differences = true;
  /// The dtypes of inputs that do not take the one being tried, as in `{{"mask", boolean}}`.
  Config input_dtypes = {};
};

/// The outcome of one test in one dtype.
struct Finding {
  /// The test's name, such as "values", "gradient layouts" or "derivative". docs/testing.md lists
  /// them.
  std::string test;
  /// The dtype that was tried.
  DType dtype;
  /// How many results were compared.
  std::size_t compared = 0;
  /// How many results failed.
  std::size_t failed = 0;
  /// How many results passed only because they cancel, or because rounding the inputs would move
  /// them as far.
  std::size_t ill_conditioned = 0;
  /// The worst error of the ill-conditioned results, in ULP.
  double worst_ill_conditioned_ulp = 0;
  /// The worst error of the failed results, in ULP. If none failed, it is the worst of those that
  /// are not ill-conditioned.
  double worst_ulp = 0;
  /// A description of the worst case, such as its inputs and results.
  std::string worst = {};
};

/// The outcome of `check`.
struct Report {
  /// What was tested, as in "elu(alpha=1) on cuda:0".
  std::string subject;
  /// The outcome of each test in each dtype.
  std::vector<Finding> findings;

  /// Returns whether every test passed.
  bool passed() const;
  /// Formats the report, with a line for each finding.
  std::string to_string() const;
  /// Throws a `Mismatch` unless every test passed.
  void require() const;
};

/// Writes `report.to_string()`.
std::ostream& operator<<(std::ostream& out, const Report& report);

/// Compares a formula with its own evaluation in f64, and its backward with finite differences.
Report check(const Formula& formula, const CheckOptions& options = {});
/// Checks a formula as the other overload does, but compares its forward with `reference`.
Report check(const Formula& formula, const Reference& reference, const CheckOptions& options = {});

/// A function that launches a block kernel on contiguous, one-dimensional tensors of one size and
/// dtype.
using Launch =
    std::function<void(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs)>;
/// Compares an elementwise block kernel with `reference`, on many values and layouts.
Report check(const Launch& launch, const Reference& reference, const CheckOptions& options = {});

}  // namespace kiln::testing
#pragma GCC visibility pop

// What the tests of `check` share: the thing that they test, and its inputs.
#pragma once

#include <kiln/testing.h>

#include <cmath>
#include <limits>
#include <random>

#include "dsl/private_api.h"

namespace kiln::testing {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline constexpr const char* nowhere_smooth =
    "the formula is nowhere finite and smooth among the inputs tried; give their range";

/// A list of numbers for each input, or for each output. All have one length.
using Columns = std::vector<std::vector<double>>;
using Evaluate = std::function<Columns(const Columns&)>;

/// A kernel, or a formula's forward or backward, in one dtype.
struct Subject {
  struct Part {
    std::string name;
    DType dtype;
  };

  /// The dtype that is being checked.
  DType dtype = f32;
  /// This text goes before the names of the subject's tests.
  std::string prefix;
  std::vector<Part> inputs;
  std::vector<Part> outputs;
  /// How many of the first inputs are the gradients that a backward is given.
  std::size_t num_gradients = 0;
  bool takes_strides = false;
  Launch launch;
  Evaluate reference;

  /// Launches it on contiguous tensors.
  Columns run(const Columns& columns, Device device) const;
  /// For example "x=1.5, bias=-2".
  KILN_PRIVATE_API std::string describe(const Columns& columns, std::size_t row) const;
};

/// Seeded inputs that are exact in their dtypes, and within the options' range.
class Sampler {
 public:
  Sampler(const Subject& subject, const CheckOptions& options, std::uint64_t seed = 1)
      : subject_(subject), options_(options), random_(seed) {}

  /// Returns values of ordinary size. Their magnitudes run from 1/4 to `limit`, and are at most 1
  /// for a gradient.
  std::vector<double> ordinary_column(std::size_t input, std::size_t count, double limit = 2);
  Columns ordinary(std::size_t count, double limit = 2);
  /// Each input in turn takes every value of its dtype, or as many from all of its range, while the
  /// others are ordinary. Then the special values meet each other.
  Columns thorough();

 private:
  std::vector<double> whole_range(DType dtype);
  bool allows(double value) const {
    return std::isnan(value) || (value >= options_.min && value <= options_.max);
  }

  const Subject& subject_;
  const CheckOptions& options_;
  std::mt19937_64 random_;
};

/// `Tolerance::of`, whose absolute bound is for numbers near 1, scaled down to smaller ones.
KILN_PRIVATE_API Tolerance usual_tolerance(DType dtype, const std::vector<double>& want);

double rounded(double value, DType dtype);
KILN_PRIVATE_API std::string show(double value, DType dtype);

/// Returns a form of the formula that takes inputs in f64, but treats them as stored in `dtypes`.
/// It does not round its results. If it is `smooth`, it does not round intermediate values either.
KILN_PRIVATE_API std::shared_ptr<const Formula> in_f64(const Formula& formula,
                                                       std::vector<DType> dtypes, bool smooth);

/// Keeps the worst of a test's comparisons. A failure is worse than any pass.
template <class Describe>
void note(Finding& finding, bool passed, double ulps, double& worst, const Describe& describe) {
  if (!passed && finding.failed++ == 0) worst = -1;
  if (ulps <= worst || (passed && finding.failed != 0)) return;
  worst = ulps;
  finding.worst = describe();
}

/// All the tests of a formula that reduces.
std::vector<Finding> test_rows(const Formula& formula, const CheckOptions& options);
/// Compares the results with the reference on `Sampler::thorough` inputs.
Finding test_values(const Subject& subject, const CheckOptions& options);
/// Tests that sizes, offsets and strides change no bit, and that nothing around an output is
/// written.
Finding test_layouts(const Subject& subject, const CheckOptions& options);
/// Tests that a backward's last input, if it is broadcast, gets the sum of its gradients.
Finding test_sums(const Subject& backward, const CheckOptions& options);
/// Compares a backward's reference with finite differences of the forward's. With `from_output`,
/// the backward is given the first output in place of the first input.
Finding test_derivative(const Subject& forward, const Subject& backward, bool from_output,
                        const CheckOptions& options);

}  // namespace kiln::testing

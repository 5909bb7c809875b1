#include "kernels/testing/subject.h"

#include <algorithm>
#include <cmath>

#include "dsl/format.h"

namespace kiln::testing {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr std::array specials{0.0, -0.0, 1.0, -1.0, infinity, -infinity, nan};
constexpr std::size_t sweep_size = 1 << 16;

void append(Columns& all, const Columns& more) {
  for (std::size_t i = 0; i < all.size(); ++i)
    all[i].insert(all[i].end(), more[i].begin(), more[i].end());
}

}  // namespace

double rounded(double value, DType dtype) {
  return Number::decode(Number(value).encode(dtype), dtype).to_double();
}

Columns Subject::run(const Columns& columns, Device device) const {
  std::vector<Tensor> given;
  std::vector<Tensor> written;
  given.reserve(inputs.size());
  written.reserve(outputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    given.push_back(Tensor::from(columns[i], inputs[i].dtype, device));
  // So that an element which is not written cannot be right by chance.
  for (const Part& output : outputs)
    written.push_back(
        Tensor::full({columns[0].size()}, rounded(77, output.dtype), output.dtype, device));
  launch(given, written);
  Columns results;
  for (const Tensor& tensor : written) results.push_back(tensor.to_vector<double>());
  return results;
}

std::string Subject::describe(const Columns& columns, std::size_t row) const {
  std::vector<std::string> parts;
  parts.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    parts.push_back(inputs[i].name + "=" + show(columns[i][row], inputs[i].dtype));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::vector<double> Sampler::ordinary_column(std::size_t input, std::size_t count, double limit) {
  const bool is_gradient = input < subject_.num_gradients;
  const DType dtype = subject_.inputs[input].dtype;
  std::uniform_real_distribution<double> magnitude(0.25, is_gradient        ? 1
                                                         : dtype.is_float() ? limit
                                                                            : 9);
  // A range that these do not fall into is sampled near its end that is closer to 0.
  const double nearest = std::clamp(0.0, options_.min, options_.max);
  const double low = std::max(options_.min, nearest - limit * std::max(1.0, std::abs(nearest)));
  const double high = std::min(options_.max, nearest + limit * std::max(1.0, std::abs(nearest)));
  std::vector<double> values(count);
  for (double& value : values) {
    value = rounded(magnitude(random_) * (random_() % 2 == 0 ? 1
                                          : dtype == boolean ? 0
                                                             : -1),
                    dtype);
    for (int tries = 0; !is_gradient && dtype != boolean && !allows(value); ++tries) {
      if (tries == 1000)
        refuse("min", "too few {} values lie between {} and {}; widen the inputs' range", dtype,
               options_.min, options_.max);
      value = rounded(std::uniform_real_distribution(low, high)(random_), dtype);
    }
  }
  return values;
}

Columns Sampler::ordinary(std::size_t count, double limit) {
  Columns columns;
  for (std::size_t i = 0; i < subject_.inputs.size(); ++i)
    columns.push_back(ordinary_column(i, count, limit));
  return columns;
}

std::vector<double> Sampler::whole_range(DType dtype) {
  std::vector<double> values;
  if (dtype.size() <= 2) {
    for (std::uint64_t bits = 0; bits >> dtype.bits() == 0; ++bits)
      values.push_back(Number::decode(bits, dtype).to_double());
  } else if (dtype.is_float()) {
    // Half from every exponent, and half from where activations bend and saturate.
    std::uniform_real_distribution<double> exponent(-12, 7);
    for (const double special : specials) values.push_back(special);
    for (int halves = -64; halves <= 64; ++halves) values.push_back(halves / 2.0);
    while (values.size() < sweep_size / 2)
      values.push_back(Number::decode(random_() >> (64 - dtype.bits()), dtype).to_double());
    while (values.size() < sweep_size)
      values.push_back(
          rounded(std::exp2(exponent(random_)) * (random_() % 2 == 0 ? 1 : -1), dtype));
  } else {
    // No larger than a double holds exactly.
    while (values.size() < sweep_size) {
      const auto wide = static_cast<std::int64_t>(random_());
      values.push_back(rounded(static_cast<double>(wide >> (11 + random_() % 53)), dtype));
    }
  }
  std::erase_if(values, [&](double value) { return !allows(value); });
  return values;
}

Columns Sampler::thorough() {
  const std::size_t num_inputs = subject_.inputs.size();
  Columns all(num_inputs);
  for (std::size_t input = subject_.num_gradients; input < num_inputs; ++input) {
    std::vector<double> swept = whole_range(subject_.inputs[input].dtype);
    Columns columns = ordinary(swept.size());
    columns[input] = std::move(swept);
    append(all, columns);
  }
  if (num_inputs - subject_.num_gradients == 1) return all;

  Columns columns = ordinary(2048);
  for (std::size_t input = subject_.num_gradients; input < num_inputs; ++input) {
    for (double& value : columns[input]) {
      const double special =
          rounded(specials[random_() % specials.size()], subject_.inputs[input].dtype);
      if (allows(special)) value = special;
    }
  }
  append(all, columns);
  return all;
}

}  // namespace kiln::testing

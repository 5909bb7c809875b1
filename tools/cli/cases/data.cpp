#include "tools/cli/cases/data.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "dsl/format.h"

namespace kiln::cli {
namespace {

using Range = testing::Case::Range;

/// Bytes take all of their values. Wider integers stay far from overflow.
Range usual_range(DType dtype) {
  if (dtype == boolean) return {0, 1};
  if (dtype == f8e8m0) return {120, 134};
  if (dtype.size() == 1) return dtype == i8 ? Range{-128, 127} : Range{0, 255};
  return {dtype.is_signed_integer() ? -100.0 : 0.0, 100};
}

std::vector<double> draw(const testing::Case::Request& request, std::int64_t count,
                         std::mt19937_64& random, bool has_ties) {
  std::vector<double> values(count);
  const bool is_float = request.dtype.is_float();
  if (is_float && !request.range) {
    std::normal_distribution<double> normal;
    for (double& value : values)
      value = has_ties ? std::round(2 * normal(random)) / 2 : normal(random);
    return values;
  }
  auto [min, max] = request.range.value_or(usual_range(request.dtype));
  if (!is_float) std::tie(min, max) = std::pair(std::ceil(min), std::floor(max));
  if (!(min <= max) || !std::isfinite(max - min))
    fail("'{}' has an empty or unbounded range, from {} to {}", request.name, min, max);
  std::uniform_real_distribution<double> uniform;
  for (double& value : values) {
    const double share = has_ties ? std::round(4 * uniform(random)) / 4 : uniform(random);
    value = is_float ? std::lerp(min, max, share)
                     : std::min(max, min + std::floor((max - min + 1) * share));
    // Faults gather at the ends of a range.
    if (random() % 16 == 0) value = random() % 2 == 0 ? min : max;
  }
  return values;
}

}  // namespace

Tensor bytes_of(const Tensor& tensor) {
  return Tensor::borrow(tensor.data(), {tensor.numel() * tensor.dtype().size()}, u8,
                        tensor.device());
}

std::vector<double> values_of(const Tensor& tensor) {
  return (tensor.dtype().is_encoded() ? tensor.bitcast(u8) : tensor).to_vector<double>();
}

void fill_input(const Tensor& tensor, const testing::Case::Request& request, std::uint64_t seed,
                bool has_ties) {
  const Tensor flat = tensor.reshape({-1}).bitcast(request.dtype.is_encoded() ? u8 : request.dtype);
  if (request.values != nullptr)
    return flat.copy_from(Tensor::from(*request.values, flat.dtype(), Device::cpu()));

  const std::string text = fmt::format("{} {}", seed, request.name);
  std::seed_seq sequence(text.begin(), text.end());
  std::mt19937_64 random(sequence);
  // A large tensor repeats one stretch. Its length is prime, so that rows still differ.
  const std::int64_t count = flat.numel();
  const std::int64_t length = std::min<std::int64_t>(count, 1'048'573);
  flat.slice(0, 0, length)
      .copy_from(
          Tensor::from(draw(request, length, random, has_ties), flat.dtype(), Device::cpu()));
  for (std::int64_t done = length; done < count; done *= 2) {
    const std::int64_t more = std::min(done, count - done);
    flat.slice(0, done, done + more).copy_from(flat.slice(0, 0, more));
  }
}

}  // namespace kiln::cli

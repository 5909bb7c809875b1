// A tensor as text, laid out as NumPy does.
#include <kiln/tensor.h>

#include <cmath>

#include "dsl/format.h"

namespace kiln {
namespace {

/// Beyond this many elements, each dimension shows only `edge` entries at either end.
constexpr std::int64_t most_elements = 1000;
constexpr std::int64_t edge = 3;

std::vector<std::string> words_of(const Tensor& row) {
  std::vector<std::string> words;
  const DType dtype = row.dtype();
  const auto add = [&]<class T>(const std::vector<T>& values, const auto& spell) {
    for (const T value : values) words.push_back(spell(value));
  };
  const auto plainly = [](auto value) { return fmt::to_string(value); };
  if (dtype == boolean) {
    add(row.to_vector<bool>(), plainly);
  } else if (dtype.is_packed()) {
    add(row.to_vector<std::uint8_t>(), [](int byte) { return fmt::format("{:#04x}", byte); });
  } else if (dtype.is_signed_integer()) {
    add(row.to_vector<std::int64_t>(), plainly);
  } else if (dtype.is_unsigned_integer()) {
    add(row.to_vector<std::uint64_t>(), plainly);
  } else if (dtype == f64) {
    add(row.to_vector<double>(), plainly);
  } else if (dtype == f32) {
    add(row.to_vector<float>(), plainly);
  } else {
    // That many digits tell any two numbers of 16 bits apart.
    add(row.to_vector<float>(), [](float value) { return fmt::format("{:.5g}", value); });
  }
  return words;
}

std::string nested(const Tensor& tensor, bool abridges, std::size_t depth) {
  if (tensor.rank() == 0) return words_of(tensor)[0];
  std::vector<std::string> parts;
  const auto add = [&](std::int64_t start, std::int64_t stop) {
    if (tensor.rank() == 1) {
      const std::vector<std::string> words = words_of(tensor.slice(0, start, stop));
      parts.insert(parts.end(), words.begin(), words.end());
    }
    for (std::int64_t i = start; tensor.rank() > 1 && i < stop; ++i)
      parts.push_back(nested(tensor.select(0, i), abridges, depth + 1));
  };
  const std::int64_t size = tensor.size(0);
  if (abridges && size > 2 * edge) {
    add(0, edge);
    parts.emplace_back("...");
    add(size - edge, size);
  } else {
    add(0, size);
  }
  const std::string gap =
      std::string(tensor.rank() - 1, '\n') + std::string(tensor.rank() == 1 ? 1 : depth, ' ');
  return fmt::format("[{}]", fmt::join(parts, "," + gap));
}

}  // namespace

std::string Tensor::to_string() const {
  const std::string elements = device_ == Device::meta() ? "..."
                               : numel() == 0 ? "[]"
                                              : nested(*this, numel() > most_elements, 1);
  return fmt::format("{} ({} {} on {})", elements, dtype_, shape_.to_string(), device_.to_string());
}

}  // namespace kiln

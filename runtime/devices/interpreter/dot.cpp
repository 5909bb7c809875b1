#include "runtime/devices/interpreter/dot.h"
#include "dsl/trace/attributes.h"

#include <kiln/dot.h>

namespace kiln::interpreter {
namespace {

/// `T` is double, or an unsigned integer so that it wraps.
template <class T>
void multiply(const Trace& trace, const Node& node, std::span<Tile> tiles) {
  const auto numbers = [&](int operand) {
    const ValueId id = node.operands[operand];
    const bool truncates =
        operand < 2 && attribute::get<attribute::DotPrecision>(node) == Precision::tf32;
    std::vector<T> all;
    for (const Lane lane : tiles[id].lanes) {
      const Number number =
          Number::decode(truncates ? lane & ~0x1fff : lane, trace.types[id].dtype);
      all.push_back(std::bit_cast<T>(number.encode(dtype_of<T>())));
    }
    return all;
  };
  const std::vector<T> a = numbers(0);
  const std::vector<T> b = numbers(1);
  std::vector<T> accumulators = numbers(2);
  const ValueType& result = trace.types[node.results[0]];
  const std::size_t n = result.shape[1];
  const std::size_t k = b.size() / n;
  for (std::size_t i = 0; i < a.size(); ++i) {
    T* row = &accumulators[i / k * n];
    const T* factors = &b[i % k * n];
    for (std::size_t column = 0; column < n; ++column) row[column] += a[i] * factors[column];
  }
  std::ranges::transform(accumulators, tiles[node.results[0]].lanes.begin(),
                         [&](T sum) { return Number(sum).encode(result.dtype); });
}

}  // namespace

void evaluate_dot(const Trace& trace, const Node& node, std::span<Tile> tiles) {
  trace.types[node.results[0]].dtype.is_float() ? multiply<double>(trace, node, tiles)
                                                : multiply<std::uint64_t>(trace, node, tiles);
}

}  // namespace kiln::interpreter

// Whether two runs of a body have traced the same.
#include <algorithm>
#include <unordered_map>

#include "dsl/tracer.h"

namespace kiln {
namespace {

class Comparison {
 public:
  Comparison(std::span<const ValueType> a_types, std::span<const ValueType> b_types)
      : a_types_(a_types), b_types_(b_types) {}

  std::optional<Location> compare(std::span<const Node> a, std::span<const Node> b, Location end) {
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      if (!are_alike(a[i], b[i])) return b[i].location;
      for (std::size_t r = 0; r < a[i].regions.size(); ++r) {
        if (!pair_up(a[i].regions[r].arguments, b[i].regions[r].arguments)) return b[i].location;
        if (const auto at = compare(a[i].regions[r].nodes, b[i].regions[r].nodes, b[i].location))
          return at;
      }
    }
    return a.size() == b.size() ? std::nullopt : std::optional(end);
  }

 private:
  bool are_alike(const Node& a, const Node& b) {
    // What is defined outside both has one id in both.
    const auto corresponds = [&](ValueId in_a, ValueId in_b) {
      const auto found = counterparts_.find(in_a);
      return (found == counterparts_.end() ? in_a : found->second) == in_b;
    };
    return a.op == b.op && a.immediate == b.immediate && a.fast == b.fast &&
           a.disjoint == b.disjoint && a.text == b.text &&
           std::ranges::equal(a.operands, b.operands, corresponds) && pair_up(a.results, b.results);
  }

  /// False unless the values have the same types.
  bool pair_up(std::span<const ValueId> a, std::span<const ValueId> b) {
    return std::ranges::equal(a, b, [&](ValueId in_a, ValueId in_b) {
      counterparts_[in_a] = in_b;
      return a_types_[in_a] == b_types_[in_b];
    });
  }

  std::span<const ValueType> a_types_;
  std::span<const ValueType> b_types_;
  std::unordered_map<ValueId, ValueId> counterparts_;
};

}  // namespace

std::optional<Location> first_difference(std::span<const Node> a,
                                         std::span<const ValueType> a_types,
                                         std::span<const Node> b,
                                         std::span<const ValueType> b_types, Location end) {
  return Comparison(a_types, b_types).compare(a, b, end);
}

}  // namespace kiln

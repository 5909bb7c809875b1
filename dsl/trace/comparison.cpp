// Whether two runs of a body have traced the same.
#include <algorithm>
#include <unordered_map>

#include "dsl/trace/attributes.h"
#include "dsl/trace/tracer.h"

namespace kiln {
namespace {

class Comparison {
 public:
  Comparison(std::span<const ValueType> a_types, std::span<const ValueType> b_types)
      : a_types_(a_types), b_types_(b_types) {}

  /// Operands are not compared here, but noted.
  std::optional<Location> compare(std::span<const Node> a, std::span<const Node> b, Location end) {
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      if (!first_operand_ && !have_same_operands(a[i], b[i])) first_operand_ = b[i].location;
      if (!are_alike(a[i], b[i])) return b[i].location;
      for (std::size_t r = 0; r < a[i].regions.size(); ++r) {
        if (!pair_up(a[i].regions[r].arguments, b[i].regions[r].arguments)) return b[i].location;
        if (const auto at = compare(a[i].regions[r].nodes, b[i].regions[r].nodes, b[i].location))
          return at;
      }
    }
    return a.size() == b.size() ? std::nullopt : std::optional(end);
  }

  std::optional<Location> first_operand() const { return first_operand_; }

 private:
  bool have_same_operands(const Node& a, const Node& b) const {
    // What is defined outside both has one id in both.
    return std::ranges::equal(a.operands, b.operands, [&](ValueId in_a, ValueId in_b) {
      const auto found = counterparts_.find(in_a);
      return (found == counterparts_.end() ? in_a : found->second) == in_b;
    });
  }

  bool are_alike(const Node& a, const Node& b) {
    return a.op == b.op && attribute::encoded(a) == attribute::encoded(b) && a.fast == b.fast &&
           a.exact == b.exact && a.disjoint == b.disjoint && a.text == b.text &&
           pair_up(a.results, b.results);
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
  std::optional<Location> first_operand_;
};

}  // namespace

std::optional<Location> first_difference(std::span<const Node> a,
                                         std::span<const ValueType> a_types,
                                         std::span<const Node> b,
                                         std::span<const ValueType> b_types, Location end,
                                         Differences counted) {
  Comparison comparison(a_types, b_types);
  const std::optional<Location> operation = comparison.compare(a, b, end);
  if (operation && counted == Differences::of_operands_alone) return std::nullopt;
  return comparison.first_operand() ? comparison.first_operand() : operation;
}

}  // namespace kiln

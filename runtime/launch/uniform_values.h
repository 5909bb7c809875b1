#pragma once

#include <kiln/launch.h>

#include <algorithm>
#include <unordered_map>

#include "dsl/trace/launch/value_graph.h"

namespace kiln {

/// Computes, for a launch, values that depend only on its scalar arguments and its grid.
class UniformValues {
 public:
  /// The bits of each value, zero-extended. The first are the launch's own arguments.
  using Slots = std::span<std::uint64_t>;

  /// Adds a uniform vertex, and gives its slot.
  std::size_t add(const ValueGraph& graph, ValueId id);

  /// Calls `use` with the slots. It allocates only for hundreds of values.
  template <class Use>
  auto with(std::span<const std::uint64_t> words, const Grid& grid, Use use) const {
    if (steps_.empty()) return use(words);
    std::array<std::uint64_t, 512> few;
    const std::size_t count = words.size() + steps_.size();
    std::vector<std::uint64_t> many(count > few.size() ? count : 0);
    const Slots slots = many.empty() ? Slots(few) : Slots(many);
    std::ranges::copy(words, slots.begin());
    compute(slots, words.size(), grid);
    return use(slots);
  }

 private:
  struct Step {
    const Node* node;
    DType operand_dtype;
    DType dtype;
    std::array<std::uint32_t, 3> operands;
  };

  std::optional<std::size_t> find(const ValueGraph& graph, ValueId id) const;
  void compute(Slots slots, std::size_t first, const Grid& grid) const;

  std::vector<Step> steps_;
  std::unordered_map<ValueId, std::size_t> slots_;
  bool has_floats_ = false;
};

}  // namespace kiln

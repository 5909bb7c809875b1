#pragma once

#include <kiln/variant.h>

#include "dsl/private_api.h"
#include "dsl/trace/launch/alignment.h"
#include "dsl/trace/launch/ranges.h"
#include "runtime/launch/uniform_values.h"

namespace kiln {

/// Tests at each launch what the variants of one trace assume; see dsl/trace/launch/. The trace
/// must outlive it.
class VariantGuard {
 public:
  struct Choice {
    Alignment alignment;
    IndexForm indices;

    friend bool operator==(const Choice&, const Choice&) = default;
  };

  KILN_PRIVATE_API explicit VariantGuard(const Trace& trace);

  /// Chooses the most specialised variant whose assumptions hold, with an alignment no better than
  /// `best`.
  KILN_PRIVATE_API Choice choose(std::span<const std::uint64_t> words, const Grid& grid,
                                 Alignment best) const;

  /// Maps all choices that give this trace the same code to one of them.
  Choice canonical(Choice choice) const;

  /// Whether `Alignment::full` tests a stride that the kernel computes, such as `width + 1`.
  bool tests_computed_strides() const { return tests_computed_strides_; }

 private:
  using Slots = std::span<const std::uint64_t>;

  struct Multiple {
    std::vector<std::size_t> factors;
    std::uint64_t low_bits;
  };

  std::vector<Multiple> add(const ValueGraph& graph,
                            const std::vector<AlignmentNeeds::Multiple>& multiples);
  static bool hold(const std::vector<Multiple>& multiples, Slots slots);
  bool is_narrow(Slots slots, const Grid& grid) const;

  bool assumes_nothing_;
  UniformValues uniform_;
  std::vector<std::size_t> pointers_;
  std::vector<Multiple> strides_;
  bool tests_computed_strides_ = false;
  std::vector<Multiple> regular_;
  std::vector<std::size_t> unit_strides_;
  /// A uniform step has its slot in `low`, and the bits that its dtype leaves unused in `high`.
  std::vector<Ranges::Step> steps_;
};

}  // namespace kiln

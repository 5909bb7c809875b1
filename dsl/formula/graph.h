// A formula that reduces, as a schedule sees it: how often each value varies, and which pass over a
// row computes it.
//
// A value's level is the number of row reductions that it depends on in sequence. Pass `p` computes
// the operands of the reductions whose results have the level `p + 1`, and a last pass computes the
// outputs that vary within a row. A group lies within the elements that a pass has in hand, so its
// reductions take no pass of their own.
#pragma once

#include <kiln/trace.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <vector>

#include "dsl/trace/tracer.h"

namespace kiln {

/// A formula's body, traced by itself on tiles of the shape `formula_tile`.
struct TracedFormula {
  struct Input {
    /// Nothing if the tensor is absent.
    std::optional<ValueId> value;
    std::int64_t span;
    /// Whether it is `element_index`, which is not loaded and so has no filler.
    bool is_index = false;
  };
  struct Output {
    ValueId value;
    /// If the dtype was chosen by rounding, this is the value before rounding. Otherwise it is
    /// `value`.
    ValueId unrounded;
    DType dtype;
    std::int64_t span;
    /// Whether it is a gradient that nothing reaches.
    bool is_absent;
  };

  Trace trace;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// Whether the body has asked anything of a row.
  bool reduces = false;
  bool uses_index = false;
  /// A bit for each input that `unpack` takes bytes of. It has an entry for each pair of elements.
  std::uint64_t packed_inputs = 0;
  /// The sizes of its groups, in ascending order. Each divides the next.
  std::vector<std::int64_t> groups;
  /// The reductions that are not computed, each with the input that holds its result.
  std::unordered_map<ValueId, ValueId> replaced;
};

/// One reduction of one operand, which several of a formula's operations may share.
struct Reduction {
  enum class Kind : std::uint8_t {
    sum,
    max,
    min,
    argmax,
    argmin,
    /// The highest element and the sum of exp(element - highest), in one pass.
    exponential,
    /// The mean and the variance, in one pass.
    moments,
    /// `sum(where(position(x) == index, x, 0))`, which needs one element and no pass.
    pick,
  };

  Kind kind;
  ValueId operand;
  std::int64_t span;
  /// Whether its exponentials are asked to be approximated, or forbidden to be.
  std::optional<bool> fast = std::nullopt;
  /// Whether the inputs' fillers make the operand this reduction's identity past the row.
  bool is_filled = false;
  /// The values that it gives.
  std::vector<ValueId> results = {};
};

class FormulaGraph {
 public:
  struct Vertex {
    /// Null for an input and for a scalar parameter.
    const Node* node = nullptr;
    /// The value that stands for this one is itself, or an earlier one that has the same numbers.
    ValueId source = 0;
    /// What its node uses, within its regions too.
    std::vector<ValueId> uses = {};
    /// The sources that it is computed from.
    std::vector<ValueId> operands = {};
    std::int64_t span = constant_span;
    int level = 0;
    std::optional<std::size_t> input = std::nullopt;
    std::optional<Reduction::Kind> kind = std::nullopt;
    /// If it has a `kind`, its place in `reductions`.
    std::size_t reduction = 0;
    /// Whether its only use is in a sum that varies as often as it does. A product is fused then.
    bool is_fusible = false;

    /// A `max` joins the exponential sum of its operand, and a `mean` joins its `variance`.
    Reduction::Kind wider_kind() const;
  };

  struct Pass {
    /// These values do not vary within a row, and can be computed just before this pass.
    std::vector<ValueId> per_row;
    /// What it computes for each element or group.
    std::vector<ValueId> within_row;
    std::vector<std::size_t> reductions;
  };

  /// `wanted` has a bit for each output that is computed.
  FormulaGraph(TracedFormula formula, std::uint64_t wanted);
  FormulaGraph(const FormulaGraph&) = delete;
  FormulaGraph& operator=(const FormulaGraph&) = delete;
  ~FormulaGraph() = default;

  const Vertex& operator[](ValueId id) const { return vertices_[vertices_[id].source]; }
  DType dtype(ValueId id) const { return traced.trace.types[id].dtype; }
  bool is_per_row(std::int64_t span) const { return span >= row; }
  /// The number of passes before the last.
  int depth() const { return static_cast<int>(passes.size()) - 1; }
  bool has_pick() const {
    return std::ranges::count(reductions, Reduction::Kind::pick, &Reduction::kind) != 0;
  }
  /// Returns the values that `roots` need and that vary within a row, in an order in which they can
  /// be computed.
  std::vector<ValueId> within_row(std::vector<ValueId> roots) const;

  const TracedFormula traced;
  /// The span that a schedule takes for a row. If nothing needs whole rows, it is the largest
  /// group.
  std::int64_t row = row_span;
  /// These are the sizes of the groups within `row`.
  std::vector<std::int64_t> groups;
  std::vector<Reduction> reductions;
  std::vector<Pass> passes;
  std::vector<const Node*> assertions;
  /// For each input, what is loaded past the end of a row.
  std::vector<Number> fillers;
  /// A bit for each input whose elements are needed.
  std::uint64_t read_inputs = 0;
  /// Whether an output or an assertion varies within a row.
  bool has_last_pass = false;
  /// Whether the order of a row's elements matters.
  bool is_ordered = false;
  /// The first reduction that has no result for an empty row; null if there is none.
  const Node* needs_elements = nullptr;
  /// The most values of an element that one pass leaves for a later one.
  int num_held = 0;

 private:
  void add_vertices();
  void classify(Vertex& reduction) const;
  std::vector<ValueId> reachable(std::vector<ValueId> roots, std::int64_t longest_span) const;
  void choose_row(std::span<const ValueId> needed, std::span<const std::int64_t> output_spans);
  void share_reductions(std::span<const ValueId> needed);
  void find_fusible(std::span<const ValueId> needed, std::span<const ValueId> roots);
  void choose_fillers();
  void plan_passes(std::span<const ValueId> needed, const std::vector<ValueId>& roots);
  void delay_picks(const std::vector<ValueId>& first_roots);
  void count_held(const std::vector<std::vector<ValueId>>& roots);

  std::vector<Vertex> vertices_;
};

}  // namespace kiln

#pragma once

#include "kernels/schedules/walk.h"

namespace kiln {

/// The shape that a call's inputs broadcast to, and the rows and groups in it.
class CallShape {
 public:
  /// `over` is as in `FormulaOptions`. Throws if a tensor or a dimension does not fit.
  CallShape(const Formula::State& formula, std::span<const Argument> arguments,
            const std::optional<Shape>& over, const Formula::State::Summary& summary);

  bool is_reduced(int dim) const { return (reduced_ >> dim & 1) != 0; }
  /// The shape of a value of that span.
  Shape shape_of(std::int64_t span) const;

  /// Splits the dimensions of a call into those that count rows and those within a row. `all` are
  /// its inputs and outputs, which have `all_spans`.
  void plan_rows(const FormulaGraph& graph, const Order& order, std::span<const Placed> all,
                 std::span<const std::int64_t> all_spans, Walk& rows, Walk& columns) const;

  Shape shape;
  Few<Placed> inputs;
  /// For a call that reduces, the longest span that each input's shape allows.
  Few<std::int64_t> spans;

 private:
  void choose_reduced(const std::optional<Shape>& over);
  void place(std::size_t index);
  void choose_spans();
  bool is_packed(std::size_t index) const { return (packed_inputs_ >> index & 1) != 0; }
  [[noreturn]] void refuse_shape(std::size_t index, std::string_view relation) const;

  const Formula::State& formula_;
  std::span<const std::int64_t> groups_;
  /// See `TracedFormula`.
  std::uint64_t packed_inputs_;
  /// It has a bit set for each dimension that is reduced.
  unsigned reduced_ = 0;
};

}  // namespace kiln

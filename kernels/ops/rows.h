// Kernels over the rows of contiguous matrices, written once for any row length.
//
// A row is cut into chunks of one vector a thread. A kernel is a few passes over them, each of
// which says what to do with one chunk. If the row fits in registers, its chunks are unrolled, and
// the compiler shares the loads and the arithmetic that passes repeat. If not, each pass is a loop,
// and all but the first find the row in the cache.
//
// Rows of odd length each start at another alignment. Their chunks then start at the aligned
// address before the row, with both ends masked, so that all accesses but two are still vectors.
#pragma once

#include <deque>
#include <limits>

#include "kernels/ops/support.h"

namespace kiln::ops {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// The constants of a row kernel.
struct RowPlan {
  enum class Start : std::uint8_t { aligned, shifted, anywhere };

  enum class Work : std::uint8_t {
    reads,      ///< It makes one pass.
    holds_one,  ///< Its passes share one value for each element.
    holds_two,
    sums_over_rows,  ///< See `Rows::sum_over_rows`.
  };

  static RowPlan choose(Work work, DType dtype, std::int64_t rows, std::int64_t columns);

  int rows;    ///< That a program works on at once.
  int block;   ///< The columns of a chunk.
  int chunks;  ///< In a row, or in one round of a loop over it.
  /// How many of the first chunks end within the row; or -1 if passes are loops.
  int whole;
  Start start;
  /// A limit for each thread, or 0.
  int registers = 0;

  // These are for the launch.
  int num_warps = 0;
  std::int64_t programs = 0;
};

/// The rows that a program is working on. What it gives for each row has the shape [rows, 1].
class Rows {
 public:
  /// Its values have the shape [rows, block], in the dtype that is computed in.
  struct Chunk {
    Value load(const Ptr& matrix, double other = 0) const;
    /// From a vector that has a value for each column.
    Value load_by_column(const Ptr& vector) const;
    /// 0 outside the rows.
    Value masked(const Value& x) const { return mask.is_literal ? x : where(mask.value, x, 0); }

    DType dtype;
    Value offsets;
    Value columns;
    Operand mask;
    Operand column_mask;
  };
  using Map = std::function<Tiles(const Chunk&)>;

  Rows(const RowPlan& plan, const Index& count, const Index& length, DType dtype);

  Value length() const { return cast(length_, dtype_); }
  /// The offset of each row's first element.
  Value start() const { return group_->index * length_; }
  /// Whether each is a row of the matrix.
  Operand live() const { return group_->live; }
  Value load_by_row(const Ptr& vector) const;
  void store_by_row(const Ptr& vector, const Value& values) const;

  /// The sums of the `count` values that `terms` gives, which must be 0 outside the rows.
  Tiles sums(int count, const Map& terms) const;
  Value sum(const std::function<Value(const Chunk&)>& term) const {
    return sums(1, [&](const Chunk& chunk) { return Tiles{term(chunk)}; })[0];
  }
  /// The highest element, and the sum of exp(element - highest).
  std::array<Value, 2> exponential_sum(const Ptr& matrix) const;
  /// Stores what `values` gives. An absent matrix is left out.
  void write(const std::vector<Ptr>& matrices, const Map& values);

  /// Runs `body` for one group of rows after another. The values that its `write` is given beyond
  /// the matrices are added up into this program's row of each of `partial_sums`, if that is
  /// present. Meanwhile the next rows of `inputs` are fetched.
  void sum_over_rows(const std::vector<Ptr>& partial_sums, const std::vector<Ptr>& inputs,
                     const std::function<void()>& body);

 private:
  struct Group {
    Value first;
    Value index;
    Operand live;
  };

  bool loops() const { return plan_.whole < 0; }
  Group group_at(const Value& first) const;
  std::vector<Chunk> chunks_at(const Operand& column) const;
  void for_each_round(const std::function<void(std::span<const Chunk>)>& round) const;
  Tiles fold(const Tiles& initial,
             const std::function<Tiles(const Tiles&, std::span<const Chunk>)>& step) const;
  void add_to_partial_sum(std::size_t sum, std::size_t number, const Chunk& chunk,
                          const Value& term);

  RowPlan plan_;
  Value count_;
  Value length_;
  DType dtype_;
  std::optional<Group> group_;
  std::vector<Ptr> partial_sums_;
  /// For each partial sum and chunk, if the rows are in registers.
  std::deque<Var> accumulators_;
};

/// A kernel whose first parameter is a matrix, which decides the dtype that it computes in.
class RowKernel {
 public:
  template <class... Parameters>
  RowKernel(std::string_view name, std::string_view declarations,
            void (*body)(Rows&, Parameters...), Location at = Location::current())
      : kernel_(define(name, parameters_of<Parameters...>(declarations), at,
                       [body](Rows& rows, auto bindings, auto values) {
                         [&]<std::size_t... I>(std::index_sequence<I...>) {
                           body(rows,
                                detail::traced_argument<Parameters>(bindings[I], values[I])...);
                         }(std::index_sequence_for<Parameters...>{});
                       })) {}

  void launch(const RowPlan& plan, std::int64_t rows, std::int64_t columns,
              std::vector<Argument> arguments) const;
  void launch(RowPlan::Work work, std::int64_t rows, std::int64_t columns,
              std::vector<Argument> arguments) const {
    const RowPlan plan = RowPlan::choose(work, arguments[0].tensor->dtype(), rows, columns);
    launch(plan, rows, columns, std::move(arguments));
  }

 private:
  using Body = std::function<void(Rows&, std::span<const Binding>, std::span<const Value>)>;
  static KernelDefinition define(std::string_view name, std::vector<Parameter> parameters,
                                 Location at, const Body& body);

  Kernel kernel_;
};

/// Has `compute` fill a tensor like `x` as contiguous rows along `axis`, and gives that tensor. It
/// is passed where to write, and the number and length of the rows.
Tensor along_axis(const Tensor& x, int axis,
                  const std::function<void(const Tensor&, std::int64_t, std::int64_t)>& compute);
/// `tensor` with `axis` moved to the end, and contiguous.
Tensor as_rows(const Tensor& tensor, int axis);

}  // namespace kiln::ops

/// Defines a `RowKernel`, whose body also has `rows`. The dot keeps it out of lists of kernels.
#define KILN_ROW_KERNEL(name, ...)                                 \
  void name##_body(Rows& rows, __VA_ARGS__);                       \
  const RowKernel name{"kiln." #name, #__VA_ARGS__, &name##_body}; \
  void name##_body(Rows& rows, __VA_ARGS__)

#include "kernels/ops/rows.h"

#include <limits>
#include <numbers>

namespace kiln::ops {
namespace {

/// To a multiple of 8, in a way that the compiler knows to be one.
Value round_down(const Value& x) { return x >> 3 << 3; }

Operand both(const Operand& a, const Operand& b) {
  return a.is_literal ? b : b.is_literal ? a : Operand(a & b);
}

Value by_row(const Value& reduced) { return expand_dims(reduced, 1); }

Value load_if(const Value& pointers, const Operand& mask, const Operand& other) {
  return mask.is_literal ? load(pointers) : load(pointers, mask, other);
}

}  // namespace

Value Rows::Chunk::load(const Ptr& matrix, double other) const {
  return cast(load_if(matrix + offsets, mask, other), dtype);
}

Value Rows::Chunk::load_by_column(const Ptr& vector) const {
  return cast(load_if(vector + columns, column_mask, 0), dtype);
}

Rows::Rows(const RowPlan& plan, const Index& count, const Index& length, DType dtype)
    : plan_(plan),
      count_(count),
      length_(plan.start == RowPlan::Start::aligned ? round_down(length) : Value(length)),
      dtype_(dtype),
      group_(group_at(program_id(0) * plan.rows)) {}

Rows::Group Rows::group_at(const Value& first) const {
  const Value index = first + by_row(arange(0, plan_.rows));
  return {first, index, plan_.rows == 1 ? Operand(true) : Operand(index < count_)};
}

Value Rows::load_by_row(const Ptr& vector) const {
  return load_if(vector + group_->index, group_->live, 0);
}

void Rows::store_by_row(const Ptr& vector, const Value& values) const {
  store(vector + group_->index, values, group_->live);
}

std::vector<Rows::Chunk> Rows::chunks_at(const Operand& column) const {
  const bool shifted = plan_.start == RowPlan::Start::shifted;
  const Value base = shifted ? round_down(start()) : start();
  const Value shift = shifted ? start() - base : Value();
  std::vector<Chunk> chunks;
  for (int i = 0; i < plan_.chunks; ++i) {
    const Value lanes = expand_dims(arange(i * plan_.block, (i + 1) * plan_.block), 0) + column;
    const Operand begun = shifted && i == 0 ? Operand(lanes >= shift) : true;
    const Operand inside = both(
        begun, i < plan_.whole ? Operand(true) : lanes < (shifted ? length_ + shift : length_));
    chunks.push_back({dtype_, base + lanes, shifted ? lanes - shift : lanes,
                      both(group_->live, inside), inside});
  }
  return chunks;
}

void Rows::for_each_round(const std::function<void(std::span<const Chunk>)>& round) const {
  if (!loops()) return round(chunks_at(0));
  const Value end = length_ + (plan_.start == RowPlan::Start::shifted ? 7 : 0);
  for (const Value column : range(0, end, plan_.chunks * plan_.block)) round(chunks_at(column));
}

Tiles Rows::fold(const Tiles& initial,
                 const std::function<Tiles(const Tiles&, std::span<const Chunk>)>& step) const {
  std::deque<Var> state(initial.begin(), initial.end());
  for_each_round([&](std::span<const Chunk> chunks) {
    const Tiles next = step({state.begin(), state.end()}, chunks);
    for (std::size_t i = 0; i < next.size(); ++i) state[i] = next[i];
  });
  return {state.begin(), state.end()};
}

Tiles Rows::sums(int count, const Map& terms) const {
  const auto add = [](const Tiles& a, const Tiles& b) {
    Tiles totals;
    for (std::size_t i = 0; i < a.size(); ++i) totals.push_back(a[i] + b[i]);
    return totals;
  };
  // -0 leaves every term as it is, so adding it costs nothing.
  const Tiles initial(count, full({plan_.rows, plan_.block}, -0.0, dtype_));
  const Tiles lanes = fold(initial, [&](const Tiles& before, std::span<const Chunk> chunks) {
    Tiles totals = before;
    for (const Chunk& chunk : chunks) totals = add(totals, terms(chunk));
    return totals;
  });
  Tiles totals;
  for (const Value& total : reduce(lanes, 1, add)) totals.push_back(by_row(total));
  return totals;
}

std::array<Value, 2> Rows::exponential_sum(const Ptr& matrix) const {
  const auto highest_of = [&](Value highest, std::span<const Chunk> chunks) {
    for (const Chunk& chunk : chunks) highest = maximum(highest, chunk.load(matrix, -infinity));
    return highest;
  };
  const Shape shape{plan_.rows, plan_.block};
  if (!loops()) {
    const std::vector<Chunk> chunks = chunks_at(0);
    const Value highest = by_row(
        kiln::max(highest_of(chunks[0].load(matrix, -infinity), std::span(chunks).subspan(1)), 1));
    return {highest, sum([&](const Chunk& chunk) {
              return kiln::exp(chunk.load(matrix, -infinity) - highest);
            })};
  }
  // In one pass: each lane rescales its sum as its highest element rises. That starts out finite,
  // as the difference of two infinities is NaN.
  const double lowest =
      dtype_ == f64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  // The sum is at least 1, so subnormal terms are lost in it. For 16 bits they are not worth
  // keeping.
  const auto power = [&](const Value& x) {
    if (matrix.dtype().size() != 2) return kiln::exp(x);
    const Value scaled = x * std::numbers::log2e;
    return inline_ptx("ex2.approx.ftz.f32 $0, $1;", {scaled}, exp2(scaled));
  };
  const Tiles lanes = fold({full(shape, lowest, dtype_), zeros(shape, dtype_)},
                           [&](const Tiles& before, std::span<const Chunk> chunks) {
                             const Value highest = highest_of(before[0], chunks);
                             Value total = before[1] * power(before[0] - highest);
                             for (const Chunk& chunk : chunks)
                               total += power(chunk.load(matrix, -infinity) - highest);
                             return Tiles{highest, total};
                           });
  const Value highest = by_row(kiln::max(lanes[0], 1));
  return {highest, by_row(kiln::sum(lanes[1] * kiln::exp(lanes[0] - highest), 1))};
}

void Rows::write(const std::vector<Ptr>& matrices, const Map& values) {
  for_each_round([&](std::span<const Chunk> chunks) {
    // No load is shared across a store, so all come first.
    std::vector<Tiles> all;
    for (const Chunk& chunk : chunks) all.push_back(values(chunk));
    // The outputs are apart from the inputs, and each lane has its own column of the partial sums.
    const DisjointLanes disjoint;
    for (std::size_t number = 0; number < chunks.size(); ++number) {
      const Chunk& chunk = chunks[number];
      for (std::size_t i = 0; i < matrices.size(); ++i) {
        if (matrices[i].present()) store(matrices[i] + chunk.offsets, all[number][i], chunk.mask);
      }
      for (std::size_t i = 0; i < partial_sums_.size(); ++i) {
        if (partial_sums_[i].present())
          add_to_partial_sum(i, number, chunk, chunk.masked(all[number][matrices.size() + i]));
      }
    }
  });
}

void Rows::add_to_partial_sum(std::size_t sum, std::size_t number, const Chunk& chunk,
                              const Value& term) {
  if (!loops()) {
    accumulators_[sum * plan_.chunks + number] += term;
    return;
  }
  const Value pointers = partial_sums_[sum] + program_id(0) * length_ + chunk.columns;
  const Value has_begun = group_->first != program_id(0) * plan_.rows;
  store(pointers,
        load(pointers, chunk.column_mask & has_begun) + expand_dims(kiln::sum(term, 0), 0),
        chunk.column_mask);
}

void Rows::sum_over_rows(const std::vector<Ptr>& partial_sums, const std::vector<Ptr>& inputs,
                         const std::function<void()>& body) {
  partial_sums_ = partial_sums;
  const std::vector<Chunk> chunks = chunks_at(0);
  for (std::size_t i = 0; !loops() && i < partial_sums.size() * chunks.size(); ++i)
    accumulators_.emplace_back(zeros({plan_.rows, plan_.block}, dtype_));
  const Value step = num_programs(0) * plan_.rows;
  for (const Value first : range(program_id(0) * plan_.rows, count_, step)) {
    // The sums take the registers that more programs would need to keep memory busy.
    for (const Ptr& input : loops() ? std::vector<Ptr>() : inputs) {
      if (!input.present()) continue;
      const int line = 128 / input.dtype().size();
      const Value ahead =
          arange(0, next_power_of_2(cdiv(plan_.rows * plan_.chunks * plan_.block, line))) * line;
      const Value offsets = (first + step) * length_ + ahead;
      prefetch(input + offsets, (ahead < plan_.rows * length_) & (offsets < count_ * length_));
    }
    group_.emplace(group_at(first));
    body();
  }
  for (std::size_t i = 0; i < accumulators_.size(); ++i) {
    const Ptr& partial = partial_sums[i / chunks.size()];
    const Chunk& chunk = chunks[i % chunks.size()];
    if (partial.present())
      store(partial + program_id(0) * length_ + chunk.columns,
            expand_dims(kiln::sum(accumulators_[i], 0), 0), chunk.column_mask);
  }
}

}  // namespace kiln::ops

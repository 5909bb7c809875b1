// The states are these:
//
//   sum, max, min     the value so far, and for the sum of a single element its mask
//   argmax, argmin    the best value, and its position
//   exponential       the highest value, and the sum of exp(element - highest)
//   moments           the mean, the count, and the sum of squared deviations
#include "dsl/formula/reducer.h"

#include <kiln/intrinsics.h>
#include <kiln/language.h>
#include <kiln/maths.h>

#include <limits>
#include <numbers>
#include <numeric>

#include "dsl/ops/scheduling.h"
#include "dsl/ops/shapes.h"

namespace kiln {
namespace {

using Kind = Reduction::Kind;

constexpr std::int64_t no_position = INT64_MAX;

Value apply(Op op, const Value& a, const Value& b) {
  return detail::elementwise(op, {a, b}, Location::current());
}

Number identity_of(Op op, DType dtype) {
  return op == Op::add ? Number(0) : limit_of(dtype, op == Op::minimum);
}

/// One value for a part of a row, and another for all of it.
Value choose(const Reducer::Count& count, const std::function<Value()>& for_part,
             const std::function<Value()>& for_whole) {
  if (!count.whole.defined()) return for_part();
  return count.is_part.defined() ? where(count.is_part, for_part(), for_whole()) : for_whole();
}

Value first_tile(const Tiles& state) { return state[0]; }

/// The count of single elements is their mask, or is undefined if they all count.
Value weighed(const Value& count, const Value& x) {
  if (!count.defined()) return x;
  return count.dtype() == boolean ? where(count, x, 0) : count * x;
}

/// The launch computes the reciprocal of a row's length, so the kernel waits for no division.
Value divided(const Value& x, const Value& count) {
  const FastMath exact(false);
  return x * (1 / count);
}

}  // namespace

Value Reducer::Fold::identity(const Shape& shape) const {
  return broadcast_to(
      Checker("a reduction", Location::current()).constant(identity_of(op, dtype), dtype), shape);
}

/// The new term comes first, so that if it is a product it is the one that is fused into the sum.
Reducer::Fold Reducer::fold(Op op, const Term& term) const {
  return {op, dtype_, [=](const Value& total, const Tiles& state) {
            return total.defined() ? apply(op, term(state), total) : term(state);
          }};
}

/// The mask is applied after the addition, so that a product is fused whether or not there is one.
Reducer::Fold Reducer::sum_fold() const {
  return {Op::add, dtype_, [](const Value& total, const Tiles& state) {
            const Value sum = total.defined() ? state[0] + total : state[0];
            if (state.size() == 1) return sum;
            return where(state[1], sum, total.defined() ? Operand(total) : 0);
          }};
}

Op Reducer::first_op() const {
  if (kind_ == Kind::sum || kind_ == Kind::moments) return Op::add;
  return kind_ == Kind::min || kind_ == Kind::argmin ? Op::minimum : Op::maximum;
}

Value Reducer::exponential(const Value& x) const {
  const FastMath fast(fast_);
  return exp(x);
}

/// The difference of two infinities would be NaN, where elements of -inf should add nothing.
Value Reducer::finite(const Value& highest) const {
  return maximum(highest, dtype_ == f64 ? std::numeric_limits<double>::lowest()
                                        : std::numeric_limits<float>::lowest());
}

Tiles Reducer::empty(const Shape& shape) const {
  Tiles state{fold(first_op(), first_tile).identity(shape)};
  if (kind_ == Kind::argmax || kind_ == Kind::argmin)
    state.push_back(full(shape, no_position, i64));
  if (kind_ == Kind::exponential) state.push_back(zeros(shape, dtype_));
  if (kind_ == Kind::moments) state.insert(state.end(), 2, zeros(shape, dtype_));
  return state;
}

Tiles Reducer::of_elements(const Value& values, const Value& positions, const Operand& mask,
                           bool is_filled) const {
  const auto masked = [&](const Value& x, const Operand& other) {
    return mask.is_literal ? x : where(mask.value, x, other);
  };
  if (kind_ == Kind::sum)
    return is_filled || mask.is_literal ? Tiles{values} : Tiles{values, mask.value};
  const Value filled = is_filled ? values : masked(values, empty({})[0]);
  switch (kind_) {
    case Kind::argmax:
    case Kind::argmin: return {filled, masked(positions, no_position)};
    case Kind::exponential: return {filled, Value()};
    case Kind::moments: return {filled, mask.value, Value()};
    default: return {filled};
  }
}

Tiles Reducer::accumulate(const Tiles& state, std::span<const Tiles> elements) const {
  Sweep sweep = update(state, elements[0], /*loops=*/false);
  while (!sweep.is_done())
    sweep = sweep.after(std::accumulate(elements.begin(), elements.end(), sweep.total, sweep.add));
  return sweep.total;
}

/// A total with no start begins with its first term, which saves an operation, unless it `loops`.
Reducer::Sweep Reducer::sweep(const std::vector<Fold>& folds, Tiles starts, const Shape& shape,
                              bool loops) {
  for (std::size_t i = starts.size(); i < folds.size(); ++i)
    starts.push_back(loops ? folds[i].identity(shape) : Value());
  return {starts, [folds](Tiles totals, const Tiles& element) {
            for (std::size_t i = 0; i < folds.size(); ++i)
              totals[i] = folds[i].add(totals[i], element);
            return totals;
          }};
}

Reducer::Sweep Reducer::update(const Tiles& state, const Tiles& front, bool loops) const {
  const Shape shape = state[0].shape();
  if (kind_ == Kind::sum) return sweep({sum_fold()}, state, shape, loops);
  if (kind_ == Kind::moments) return update_moments(state, front, loops);
  if (kind_ == Kind::argmax || kind_ == Kind::argmin) {
    return {state, [is_max = kind_ == Kind::argmax](const Tiles& best, const Tiles& next) -> Tiles {
              const Value beats = is_max ? next[0] > best[0] : next[0] < best[0];
              const Value wins =
                  beats | ((next[0] != next[0]) & (best[0] == best[0])) | (best[1] == no_position);
              return {where(wins, next[0], best[0]), where(wins, next[1], best[1])};
            }};
  }
  Sweep extremes = sweep({fold(first_op(), first_tile)}, {}, shape, loops);
  extremes.next = [=, *this](const Tiles& extreme) -> Sweep {
    const Value first = apply(first_op(), state[0], extreme[0]);
    if (kind_ != Kind::exponential) return {{first}};
    // The sum is at least 1, so subnormal terms are lost in it, and the approximation may drop
    // them.
    const auto term = [*this, highest = finite(first)](const Tiles& next) {
      if (!fast_ || dtype_ != f32) return exponential(next[0] - highest);
      const Value scaled = (next[0] - highest) * std::numbers::log2e;
      return inline_ptx("ex2.approx.ftz.f32 $0, $1;", {scaled}, exp2(scaled));
    };
    Sweep sums = sweep({fold(Op::add, term)}, {}, shape, loops);
    sums.next = [=](const Tiles& sum) -> Sweep {
      return {{first, state[1] * term(state) + sum[0]}};
    };
    return sums;
  };
  return extremes;
}

Reducer::Sweep Reducer::update_moments(const Tiles& state, const Tiles& front, bool loops) const {
  const Shape shape = state[0].shape();
  const Value before = where(state[1] == 0, front[0], state[0]);
  const auto one = [dtype = dtype_](const Tiles& next) {
    return weighed(next[1], full({}, 1, dtype));
  };
  const auto deviation = [=](const Tiles& next) { return weighed(next[1], next[0] - before); };
  Sweep sums = sweep({fold(Op::add, one), fold(Op::add, deviation)}, {}, shape, loops);
  sums.next = [=, *this](const Tiles& totals) {
    const Value count = state[1] + totals[0];
    // It only corrects a mean, so its last bits are lost.
    const Value share = [&] {
      const FastMath fast;
      return 1 / maximum(count, 1);
    }();
    const Value mean = before + totals[1] * share;
    const auto square = [=](const Tiles& next) {
      return weighed(next[1], next[0] - mean) * (next[0] - mean);
    };
    Sweep squares = sweep({fold(Op::add, square)},
                          {state[2] + state[1] * (mean - before) * (mean - before)}, shape, loops);
    squares.next = [=](const Tiles& total) -> Sweep { return {{mean, count, total[0]}}; };
    return squares;
  };
  return sums;
}

std::vector<Reducer::Fold> Reducer::first_step(const Count& count) const {
  if (kind_ == Kind::sum) return {sum_fold()};
  if (kind_ != Kind::moments) return {fold(first_op(), first_tile)};
  std::vector<Fold> folds{fold(Op::add, [](const Tiles& state) {
    return state[2].defined() ? state[1] * state[0] : state[0];
  })};
  if (!count.whole.defined() || count.is_part.defined()) {
    folds.push_back(fold(Op::add, [dtype = dtype_](const Tiles& state) {
      return weighed(state[1], full({}, 1, dtype));
    }));
  }
  return folds;
}

Value Reducer::reference(const Tiles& first, const Count& count) const {
  if (kind_ == Kind::moments) {
    return divided(first[0], choose(
                                 count, [&] { return maximum(first[1], 1); },
                                 [&] { return cast(count.whole, dtype_); }));
  }
  if (kind_ != Kind::exponential) return first[0];
  return choose(count, [&] { return finite(first[0]); }, [&] { return first[0]; });
}

std::vector<Reducer::Fold> Reducer::second_step(const Tiles& first, const Count& count) const {
  const Value centre = reference(first, count);
  switch (kind_) {
    case Kind::argmax:
    case Kind::argmin: {
      Fold position = fold(Op::minimum, [=](const Tiles& state) {
        return where((state[0] == centre) | (state[0] != state[0]), state[1], no_position);
      });
      position.dtype = i64;
      return {position};
    }
    case Kind::exponential:
      return {fold(Op::add, [=, this](const Tiles& state) {
        return weighed(state[1], exponential(state[0] - centre));
      })};
    case Kind::moments:
      return {
          fold(Op::add, [=](const Tiles& state) { return weighed(state[1], state[0] - centre); }),
          fold(Op::add, [=](const Tiles& state) {
            const Value squares = weighed(state[1], state[0] - centre) * (state[0] - centre);
            return state[2].defined() ? squares + state[2] : squares;
          })};
    default: return {};
  }
}

Tiles Reducer::state_from(const Tiles& first, const Tiles& second, const Count& count) const {
  if (second.empty()) return first;
  if (kind_ != Kind::moments) return {first[0], second[0]};
  // The deviations add up to the rounding error of the first mean. Correcting both results by it
  // makes them exact for a row of equal elements.
  const Value elements =
      choose(count, [&] { return first[1]; }, [&] { return cast(count.whole, dtype_); });
  const Value error = divided(second[0], maximum(elements, 1));
  const Value squares = second[1] - second[0] * error;
  const Value is_noise = squares < second[1] * (dtype_ == f64 ? 0x1p-51 : 0x1p-22);
  return {reference(first, count) + where(error == error, error, 0), elements,
          where(is_noise, 0, squares)};
}

Tiles Reducer::combine_pairwise(const Tiles& a, const Tiles& b, const std::vector<Op>& ops) {
  Tiles both;
  for (std::size_t i = 0; i < ops.size(); ++i) both.push_back(apply(ops[i], a[i], b[i]));
  return both;
}

Tiles Reducer::reduce_lanes(Tiles tiles, const std::vector<Op>& ops, int axis,
                            const Value& cluster) {
  const Checker check("a reduction", Location::current());
  tiles = to_one_shape(check, tiles);
  const Shape shape = tiles[0].shape();
  for (Value& tile : tiles)
    tile = reshape(tile, splice(check, shape, axis, shape.rank() - axis, {-1}));
  const auto combine_two = [&](const Tiles& a, const Tiles& b) {
    return combine_pairwise(a, b, ops);
  };
  Tiles folded = reduce(tiles, axis, combine_two);
  if (cluster.defined()) {
    folded = gather_from_cluster(folded);
    const Value is_program = expand_dims(arange(0, largest_cluster), 0) < cluster;
    for (std::size_t i = 0; i < ops.size(); ++i)
      folded[i] = where(is_program, folded[i],
                        check.constant(identity_of(ops[i], folded[i].dtype()), folded[i].dtype()));
    folded = reduce(folded, 1, combine_two);
  }
  Shape kept = shape;
  for (int dim = axis; dim < kept.rank(); ++dim) kept[dim] = 1;
  for (Value& tile : folded) tile = reshape(tile, kept);
  return folded;
}

std::vector<Tiles> Reducer::combine(std::span<const Job> jobs, const Count& count,
                                    const FoldAll& fold_all) {
  const auto step = [&](const std::function<std::vector<Fold>(std::size_t)>& folds_of) {
    std::vector<Fold> folds;
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      for (const Fold& fold : folds_of(job)) folds.emplace_back(fold).job = job;
    }
    std::vector<Tiles> totals(jobs.size());
    for (std::size_t i = 0; const Value& total : folds.empty() ? Tiles() : fold_all(folds))
      totals[folds[i++].job].push_back(total);
    return totals;
  };
  const std::vector<Tiles> first =
      step([&](std::size_t job) { return jobs[job].reducer.first_step(count); });
  std::vector<Tiles> states =
      step([&](std::size_t job) { return jobs[job].reducer.second_step(first[job], count); });
  for (std::size_t job = 0; job < jobs.size(); ++job)
    states[job] = jobs[job].reducer.state_from(first[job], states[job], count);
  return states;
}

std::vector<Tiles> Reducer::combine(std::span<const Job> jobs, int axis, const Value& count,
                                    const Value& cluster) {
  return combine(jobs, {count}, [&](std::span<const Fold> folds) {
    Tiles tiles;
    std::vector<Op> ops;
    for (const Fold& fold : folds) {
      const std::vector<Tiles>& states = jobs[fold.job].states;
      tiles.push_back(std::accumulate(states.begin(), states.end(), Value(), fold.add));
      ops.push_back(fold.op);
    }
    return reduce_lanes(tiles, ops, axis, cluster);
  });
}

Value Reducer::result(Op op, const Tiles& state, const Value& count) const {
  switch (op) {
    // The 0 makes a sum of -0 the same whether or not the row fills its lanes.
    case Op::row_sum: return state.back() + 0;
    case Op::row_argmax:
    case Op::row_argmin: return state.back();
    case Op::row_mean:
      return kind_ == Kind::moments ? state[0] : (state[0] + 0) / cast(count, dtype_);
    // Without the 0, the product would be fused into a later sum unless a call also saves it.
    case Op::row_variance: return divided(state[2], state[1]) + 0;
    case Op::row_logsumexp:
      return where(abs(state[0]) == HUGE_VAL, state[0], state[0] + log(state[1]));
    default: return state[0];
  }
}

}  // namespace kiln

#include "runtime/launch/variant_guard.h"

#include <climits>

namespace kiln {
namespace {

using Kind = Ranges::Step::Kind;

struct Interval {
  std::int64_t low;
  std::int64_t high;
};

Interval product(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

/// No quotient is further from 0 than its dividend, and a remainder has the dividend's sign.
Interval divided(Op op, Interval a, Interval b) {
  const Interval toward_zero{std::min<std::int64_t>(a.low, 0), std::max<std::int64_t>(a.high, 0)};
  if (op == Op::remainder) {
    return b.low <= 0 ? toward_zero
                      : Interval{std::max(toward_zero.low, 1 - b.high),
                                 std::min(toward_zero.high, b.high - 1)};
  }
  if (b.low > 0) return {toward_zero.low, toward_zero.high / b.low};
  const std::int64_t most = std::max(-a.low, a.high);
  return b.low == 0 ? toward_zero : Interval{-most, most};
}

/// The operands fit in 32 bits, so nothing here overflows.
Interval apply(Op op, Interval a, Interval b) {
  switch (op) {
    case Op::add: return {a.low + b.low, a.high + b.high};
    case Op::subtract: return {a.low - b.high, a.high - b.low};
    case Op::negate: return {-a.high, -a.low};
    case Op::multiply: return product(a, b);
    case Op::minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::shift_left: return {a.low << b.low, a.high << b.low};
    case Op::shift_right: return {a.low >> b.low, a.high >> b.low};
    case Op::bit_and: return {0, std::min(a.high, b.high)};
    case Op::bit_or:
    case Op::bit_xor: return {0, a.high + b.high};
    default: return divided(op, a, b);
  }
}

}  // namespace

VariantGuard::VariantGuard(const Trace& trace) : assumes_nothing_(trace.assumes_nothing) {
  if (assumes_nothing_) return;
  const ValueGraph graph(trace);
  const AlignmentNeeds needs(graph);
  for (const ValueId id : needs.pointers) pointers_.push_back(graph[id].argument);
  for (const ValueId id : needs.unit_strides) unit_strides_.push_back(graph[id].argument);
  strides_ = add(graph, needs.strides);
  for (const AlignmentNeeds::Multiple& stride : needs.strides) {
    for (const ValueId id : stride.factors) tests_computed_strides_ |= graph[id].argument < 0;
  }
  regular_ = add(graph, needs.regular);
  steps_ = Ranges(graph).steps;
  for (Ranges::Step& step : steps_) {
    if (step.kind != Kind::uniform) continue;
    step.low = static_cast<std::int64_t>(uniform_.add(graph, step.id));
    step.high = 64 - trace.types[step.id].dtype.bits();
  }
}

std::vector<VariantGuard::Multiple> VariantGuard::add(
    const ValueGraph& graph, const std::vector<AlignmentNeeds::Multiple>& multiples) {
  std::vector<Multiple> added;
  for (const AlignmentNeeds::Multiple& needed : multiples) {
    added.push_back({{}, static_cast<std::uint64_t>(needed.multiple - 1)});
    for (const ValueId id : needed.factors) added.back().factors.push_back(uniform_.add(graph, id));
  }
  return added;
}

bool VariantGuard::hold(const std::vector<Multiple>& multiples, Slots slots) {
  return std::ranges::all_of(multiples, [&](const Multiple& multiple) {
    std::uint64_t product = 1;
    for (const std::size_t slot : multiple.factors) product *= slots[slot];
    return (product & multiple.low_bits) == 0;
  });
}

bool VariantGuard::is_narrow(Slots slots, const Grid& grid) const {
  std::array<Interval, Ranges::max_steps> intervals;
  Interval* next = intervals.data();
  for (const Ranges::Step& step : steps_) {
    const Interval& a = intervals[step.left];
    const Interval& b = intervals[step.right];
    Interval found{step.low, step.high};
    switch (step.kind) {
      case Kind::uniform:
        found.low = static_cast<std::int64_t>(slots[step.low] << step.high) >> step.high;
        found.high = found.low;
        break;
      case Kind::fixed: break;
      case Kind::program_id: found = {0, grid.size[step.low] - 1}; break;
      case Kind::between: found = {std::min(a.low, b.low), std::max(a.high, b.high)}; break;
      case Kind::operation: found = apply(step.op, a, b); break;
    }
    if (found.low < (step.is_natural ? 0 : INT_MIN) || found.high > INT_MAX) return false;
    *next++ = found;
  }
  return true;
}

VariantGuard::Choice VariantGuard::choose(std::span<const std::uint64_t> words, const Grid& grid,
                                          Alignment best) const {
  return canonical(uniform_.with(words, grid, [&](Slots slots) {
    const auto is_aligned = [&](std::size_t slot) { return slots[slot] % 16 == 0; };
    const auto is_one = [&](std::size_t slot) { return slots[slot] == 1; };
    Choice choice{Alignment::none, IndexForm::wide};
    if (best != Alignment::none && std::ranges::all_of(pointers_, is_aligned))
      choice.alignment = hold(strides_, slots) ? best : Alignment::pointers;
    if (is_narrow(slots, grid)) {
      const bool is_regular = hold(regular_, slots) && std::ranges::all_of(unit_strides_, is_one);
      choice.indices = is_regular ? IndexForm::regular : IndexForm::narrow;
    }
    return choice;
  }));
}

VariantGuard::Choice VariantGuard::canonical(Choice choice) const {
  if (assumes_nothing_) return {Alignment::none, IndexForm::wide};
  if (choice.alignment == Alignment::pointers && strides_.empty())
    choice.alignment = Alignment::full;
  if (choice.indices == IndexForm::regular &&
      (choice.alignment != Alignment::full || (regular_.empty() && unit_strides_.empty())))
    choice.indices = IndexForm::narrow;
  if (choice.indices == IndexForm::narrow && steps_.empty()) choice.indices = IndexForm::wide;
  return choice;
}

}  // namespace kiln

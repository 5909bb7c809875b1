#include <kiln/language.h>
#include <kiln/loop.h>

#include <array>
#include <exception>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

constexpr int max_stages = 32;

Value boolean_scalar(const Checker& check, const Value& condition) {
  check.expect_boolean(condition, "condition");
  if (const ValueType type = check.type_of(condition); type.shape.rank() != 0)
    check.fail(
        "the condition must be a scalar, not {}; use where, or in a block-style kernel reduce it",
        type.to_string());
  return condition;
}

/// Counted without a sign, so that no distance overflows.
Value count_iterations(const Value& start, const Value& end, const Value& step, Location at) {
  const auto apply = [&](Op op, const Operand& a, const Operand& b) {
    return detail::elementwise(op, {a, b}, at);
  };
  const Value rises = apply(Op::greater, step, 0);
  const Value low = where(rises, start, end, at);
  const Value high = where(rises, end, start, at);
  const Value last = cast(apply(Op::subtract, apply(Op::subtract, high, low), 1), u64, at);
  const Value stride = cast(detail::elementwise(Op::abs, {step}, at), u64, at);
  const Value runs = apply(Op::bit_and, apply(Op::less, low, high), apply(Op::not_equal, step, 0));
  return cast(where(runs, apply(Op::add, apply(Op::divide, last, stride), 1), 0, at), i64, at);
}

}  // namespace

Var::Var(const Value& first, Location at) : Value(first) {
  const Checker check("Var", at);
  const DType dtype = check.type_of(first).dtype;
  if (check.is_weak(first)) Value::operator=(cast(first, dtype, at));
  check.tracer().add_variable(*this);
}

Var::~Var() { Tracer::remove_variable(*this); }

Var& Var::operator=(const Operand& next) {
  const Checker check("assignment to a Var", next.location);
  const ValueType declared = check.type_of(*this);
  const ValueType given = check.type_of(next);
  const std::array<Operand, 2> both{*this, next};
  const bool adapts =
      !declared.pointer && check.is_weak(next) && check.promote(both).dtype == declared.dtype;
  if ((!adapts && (given.dtype != declared.dtype || given.pointer != declared.pointer)) ||
      check.common_shape(both) != declared.shape) {
    check.fail("it is {}, and cannot become {}; a Var keeps its dtype and shape",
               declared.to_string(), given.to_string());
  }
  const Value value = adapts
                          ? cast(check.convert(next, declared.dtype), declared.dtype, next.location)
                          : next.value;
  Value::operator=(check.broadcast(value, declared.shape));
  return *this;
}

Range::Range(const Operand& start, const Operand& end, const Operand& step, Location at)
    : Range(start, end, step, {}, at) {}

Range::Range(const Operand& start, const Operand& end, const Operand& step, LoopOptions options,
             Location at)
    : at_(at), options_(options) {
  const Checker check("range", at);
  if (options.num_stages < 0 || options.num_stages > max_stages)
    check.fail("num_stages must be from 0 to {}, not {}", max_stages, options.num_stages);
  start_ = check.index(start, "start");
  step_ = check.index(step, "step");
  if (step.is_literal && step.literal.to_double() == 0) check.fail("the step is 0");
  count_ = count_iterations(start_, check.index(end, "end"), step_, at);
}

Range::~Range() noexcept(false) {
  if (!open_ || std::uncaught_exceptions() > exceptions_) return;
  Checker("range", at_).fail("C++ cannot leave a loop that runs in the kernel by break or return");
}

Range::Iterator Range::begin() {
  Tracer::current(at_).open_region(Op::loop, Tracer::id_of(count_), at_);
  open_ = true;
  exceptions_ = std::uncaught_exceptions();
  return {this};
}

Value Range::index() const {
  const Checker check("range", at_);
  const Value iteration = check.tracer().value_of(check.tracer().scope().region.arguments[0]);
  return check(Op::add, {start_, check(Op::multiply, {iteration, step_})});
}

void Range::close() {
  const Checker check("range", at_);
  open_ = false;
  open_ = !check.tracer().close_region();
  if (open_) return;
  attribute::set(check.last_node(), attribute::NumStages{options_.num_stages});
  check.last_node().disjoint = options_.independent;
}

void while_loop(const std::function<Value()>& condition, const std::function<void()>& body,
                Location at) {
  const Checker check("while_loop", at);
  const auto holds = [&] { return Tracer::id_of(boolean_scalar(check, condition())); };
  check.tracer().open_region(Op::while_loop, holds(), at);
  do body();
  while (!check.tracer().close_region(holds()));
}

void if_then(const Value& condition, const std::function<void()>& then, Location at) {
  const Checker check("if_then", at);
  const ValueId holds = Tracer::id_of(boolean_scalar(check, condition));
  check.tracer().open_region(Op::branch, holds, at);
  do then();
  while (!check.tracer().close_region());
}

void if_then_else(const Value& condition, const std::function<void()>& then,
                  const std::function<void()>& otherwise, Location at) {
  // The condition may be a Var that the first side changes.
  const Value opposite = detail::elementwise(
      Op::equal, {boolean_scalar(Checker("if_then_else", at), condition), false}, at);
  if_then(condition, then, at);
  if_then(opposite, otherwise, at);
}

}  // namespace kiln

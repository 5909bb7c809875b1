// Traces the operations on a formula's rows.
#include "dsl/formula/rows.h"

#include <kiln/language.h>
#include <kiln/maths.h>

#include "dsl/ops/shapes.h"
#include "dsl/unsigned_dtype.h"

namespace kiln {
namespace {

void use_rows(const Checker& check) {
  Tracer& tracer = check.tracer();
  tracer.has_used_rows = true;
  if (!tracer.has_rows && tracer.formula_reduces) {
    check.fail(
        "'{}' reduces rows, and only a call on tensors has rows. It can be called in a "
        "KILN_FORMULA, but not in a KILN_ELEMENTWISE, an epilogue or a kernel",
        tracer.formula);
  }
  if (!tracer.has_rows) check.fail("rows exist only in a KILN_FORMULA that is called on tensors");
  if (tracer.loop_depth() != 0)
    check.fail("a row cannot be used inside a range, while_loop or if_then; use a C++ loop");
}

std::int64_t span_of(const Checker& check, std::optional<Groups> groups) {
  if (groups && (groups->size < 1 || groups->size >= row_span))
    check.fail("the size of Groups must be positive, not {}", groups->size);
  return groups ? groups->size : row_span;
}

DType dtype_of_terms(const Checker& check, Op op, const Operand& x) {
  const DType given = check.number(x).dtype;
  check.expect_computable(given);
  const bool is_real = op == Op::row_mean || op == Op::row_variance || op == Op::row_logsumexp;
  if (given.is_float() ? check.is_weak(x) : is_real) return check.tracer().default_float();
  return op == Op::row_sum && !given.is_float() && given != u64 ? i64 : compute_dtype(given);
}

/// These reductions find on the way what their derivatives need. As values of the trace, those can
/// be saved; otherwise nothing computes them.
void trace_by_products(Op op, const Value& x) {
  if (op == Op::row_variance) reduce_span(Op::row_mean, x, row_span);
  if (op == Op::row_logsumexp)
    reduce_span(Op::row_sum, exp(x - reduce_span(Op::row_max, x, row_span)), row_span);
}

}  // namespace

Value reduce_span(Op op, const Operand& x, std::int64_t span) {
  const Checker check(info(op).spelling, x.location);
  use_rows(check);
  const DType dtype = dtype_of_terms(check, op, x);
  const Value terms = check.copy(check.convert(x, dtype, formula_tile));
  const bool is_index = op == Op::row_argmax || op == Op::row_argmin;
  Tracer& tracer = check.tracer();
  Value result = terms;
  if (span == row_span) trace_by_products(op, terms);
  if (span != 1) {
    result = check.emit(op, {terms}, {is_index ? i64 : dtype, formula_tile}, attribute::Span{span});
    if (op == Op::row_logsumexp && tracer.fast_math)
      (*tracer.fast_math ? check.last_node().fast : check.last_node().exact) = true;
  } else if (is_index) {
    result = zeros(formula_tile, i64, x.location);
  } else if (op == Op::row_variance) {
    result = check(Op::subtract, {terms, terms});
  }
  tracer.set_span(result, span);
  return result;
}

Value detail::reduce_row(Op op, const Operand& x, std::optional<Groups> groups) {
  return reduce_span(op, x, span_of({info(op).spelling, x.location}, groups));
}

Value detail::ask_row(Op op, const Operand& x, std::optional<Groups> groups) {
  const Checker check(info(op).spelling, x.location);
  use_rows(check);
  check.number(x);
  const std::int64_t span = span_of(check, groups);
  const Value answer = span == 1 ? zeros(formula_tile, i64, x.location)
                                 : check.emit(op, {}, {i64, formula_tile}, attribute::Span{span});
  check.tracer().set_span(answer, op == Op::row_position ? 1 : row_span);
  return answer;
}

Value detail::element_index(const Operand& x) {
  const Checker check("element_index", x.location);
  Tracer& tracer = check.tracer();
  check.number(x);
  if (!tracer.element_index) {
    check.fail(
        "random numbers need each element's index, which only a formula called on tensors "
        "has. In a kernel, use the functions that take offsets. To compile such a formula ahead "
        "of time, name it as NAME.indexed, or record a run with KILN_RECORD=FILE");
  }
  tracer.has_used_index = true;
  return tracer.value_of(*tracer.element_index);
}

// No gradient passes through an integer.
Value detail::detach(const Operand& x) {
  const Checker check("detach", x.location);
  const DType dtype = check.number(x).dtype;
  const Value value = check.convert(x, dtype);
  if (!dtype.is_float()) return value;
  const DType bits = unsigned_dtype(dtype.size());
  const Value result = bitcast(bitcast(value, bits, x.location), dtype, x.location);
  if (check.is_weak(x)) check.tracer().make_weak(result);
  return result;
}

}  // namespace kiln

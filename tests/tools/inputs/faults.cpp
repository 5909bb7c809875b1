// Each case has one fault, which cases.test names. Those whose names start with `fine` have none.
#include <kiln/kiln.h>
#include <kiln/testing.h>

using namespace kiln;
using testing::Case;

enum Bug : std::uint8_t {
  none,
  unmasked_load,
  unmasked_store,
  one_too_many,
  one_too_few,
  reads_before,
  no_program_id,
  short_stride,
  adds_to_output,
  clears_input,
  skips_negatives,
  halves_offsets,
  wrong_sign,
};

KILN_KERNEL(negate, Ptr x, Ptr y, Index n, Bug bug) {
  auto start =
      bug == no_program_id ? program_id(0) * 0 : program_id(0) * (bug == short_stride ? 63 : 64);
  auto offsets = start + arange(0, 64);
  auto mask = offsets < n + (bug == one_too_many ? 1 : bug == one_too_few ? -1 : 0);
  auto v = bug == unmasked_load ? load(x + offsets)
                                : load(x + offsets - (bug == reads_before ? 1 : 0), mask);
  if (bug == adds_to_output) v = v + load(y + offsets, mask);
  if (bug == clears_input) store(x + offsets, 0, mask);
  if (bug == skips_negatives) mask = mask & (v >= 0);
  if (bug == unmasked_store) return store(y + offsets, -v);
  store(y + (bug == halves_offsets ? offsets / 2 : offsets), bug == wrong_sign ? v : -v, mask);
}

void negation(Case& c, Bug bug) {
  const auto n = c.size("n", 0, 100000);
  const Tensor x = c.input("x", {n}), y = c.output("y", {n});
  if (bug == wrong_sign || bug == none) {
    c.expect("y", [&] {
      std::vector<double> values = x.to_vector<double>();
      for (double& value : values) value = -value;
      return values;
    });
  }
  negate[cdiv(n, 64)](x, y, n, bug);
}

KILN_CASE(fine_negation, Case& c) { negation(c, none); }
KILN_CASE(unmasked_load, Case& c) { negation(c, unmasked_load); }
KILN_CASE(unmasked_store, Case& c) { negation(c, unmasked_store); }
KILN_CASE(one_too_many, Case& c) { negation(c, one_too_many); }
KILN_CASE(one_too_few, Case& c) { negation(c, one_too_few); }
KILN_CASE(reads_before, Case& c) { negation(c, reads_before); }
KILN_CASE(no_program_id, Case& c) { negation(c, no_program_id); }
KILN_CASE(short_stride, Case& c) { negation(c, short_stride); }
KILN_CASE(adds_to_output, Case& c) { negation(c, adds_to_output); }
KILN_CASE(clears_input, Case& c) { negation(c, clears_input); }
KILN_CASE(skips_negatives, Case& c) { negation(c, skips_negatives); }
KILN_CASE(halves_offsets, Case& c) { negation(c, halves_offsets); }
KILN_CASE(wrong_sign, Case& c) { negation(c, wrong_sign); }

KILN_CASE(grid_rounds_down, Case& c) {
  const auto n = c.size("n", 64, 100000);
  const Tensor x = c.input("x", {n});
  negate[n / 64](x, c.output("y", {n}), n, none);
}

KILN_KERNEL(copy_rows, Ptr x, Ptr y, Index width, Index stride, int AXIS) {
  auto columns = arange(0, 1024);
  auto v = load(x + program_id(AXIS) * width + columns, columns < width);
  store(y + program_id(AXIS) * stride + columns, v, columns < width);
}

KILN_CASE(row_exceeds_block, Case& c) {
  const auto rows = c.size("rows", 1, 100), width = c.size("width", 1, 1500);
  const Tensor x = c.input("x", {rows, width});
  copy_rows[rows](x, c.output("y", {rows, width}), width, width, 0);
}

KILN_CASE(wrong_stride, Case& c) {
  const auto rows = c.size("rows", 1, 100), width = c.size("width", 1, 100);
  const Tensor x = c.input("x", {rows, width});
  copy_rows[rows](x, c.output("y", {rows, width}), width, std::min(rows, width), 0);
}

KILN_CASE(rows_on_axis_1, Case& c) {
  const auto rows = c.size("rows", 1, 100000), width = c.size("width", 1, 1024);
  const Tensor x = c.input("x", {rows, width});
  copy_rows[{1, rows}](x, c.output("y", {rows, width}), width, width, 1);
}

KILN_KERNEL(shift_left, Ptr x, Index n) {
  auto offsets = program_id(0) * 64 + arange(0, 64);
  store(x + offsets, load(x + offsets + 1, offsets + 1 < n), offsets < n);
}

KILN_CASE(shift_in_place, Case& c) {
  const auto n = c.size("n", 1, 1000);
  shift_left[cdiv(n, 64)](c.in_place("x", {n}), n);
}

enum Sum : std::uint8_t { plain, atomic, zeroed_by_first };

KILN_KERNEL(total, Ptr x, Ptr out, Index n, Sum how) {
  auto offsets = program_id(0) * 64 + arange(0, 64);
  auto part = sum(load(x + offsets, offsets < n));
  if (how == zeroed_by_first) store(out, 0, program_id(0) == 0);
  if (how == plain) return store(out, load(out) + part);
  atomic_add(out, part);
}

void summation(Case& c, Sum how, DType dtype, bool starts_at_zero = true) {
  const auto n = c.size("n", 1, 10000);
  const Tensor x = c.input("x", {n}, dtype);
  const Tensor out =
      starts_at_zero ? c.in_place("out", {1}, dtype, {{0, 0}}) : c.output("out", {1}, dtype);
  total[cdiv(n, 64)](x, out, n, how);
}

KILN_CASE(fine_integer_sum, Case& c) { summation(c, atomic, i32); }
KILN_CASE(fine_varying_sum, Case& c) {
  c.dtype({f32});
  const auto n = c.size("n", 1, 10000);
  const Tensor x = c.input("x", {n}, f32);
  total[cdiv(n, 64)](x, c.in_place("out", {1}, f32, {{0, 0}}), n, atomic);
  c.may_vary("out");
}
KILN_CASE(sum_without_atomic, Case& c) { summation(c, plain, i32); }
KILN_CASE(sum_in_any_order, Case& c) { summation(c, atomic, f32); }
KILN_CASE(sum_never_zeroed, Case& c) { summation(c, atomic, i32, false); }
KILN_CASE(sum_zeroed_by_first, Case& c) { summation(c, zeroed_by_first, i32); }

// The program that takes the last ticket adds up the parts of all.
KILN_KERNEL(last_adds, Ptr x, Ptr parts, Ptr tickets, Ptr out, MemoryOrder order) {
  store(parts + program_id(0), sum(load(x + program_id(0) * 64 + arange(0, 64))));
  auto is_last = atomic_add(tickets, 1, true, order) == num_programs(0) - 1;
  auto all = arange(0, 16);
  store(out, sum(load(parts + all, is_last & (all < num_programs(0)))), is_last);
}

void ticketed(Case& c, MemoryOrder order) {
  const auto blocks = c.size("blocks", 1, 16);
  const Tensor x = c.input("x", {blocks, 64}, f32), out = c.output("out", {1}, f32);
  last_adds[blocks](x, c.scratch("parts", {blocks}, f32), c.scratch("tickets", {1}, i32), out,
                    order);
}

KILN_CASE(fine_ticket, Case& c) { ticketed(c, MemoryOrder::acq_rel); }
KILN_CASE(relaxed_ticket, Case& c) { ticketed(c, MemoryOrder::relaxed); }

KILN_KERNEL(look_up, Ptr table, Ptr rows, Ptr out, bool scatters) {
  auto row = load(rows + program_id(0));
  if (scatters) return store(table + row, load(out + program_id(0)));
  store(out + program_id(0), load(table + row));
}

void gather(Case& c, std::int64_t excess) {
  const auto size = c.size("size", 1, 1000), n = c.size("n", 0, 1000);
  const Tensor table = c.input("table", {size}), rows = c.indices("rows", {n}, size + excess);
  look_up[n](table, rows, c.output("out", {n}), false);
}

KILN_CASE(fine_gather, Case& c) { gather(c, 0); }
KILN_CASE(index_past_table, Case& c) { gather(c, 1); }

KILN_CASE(scatter_with_repeats, Case& c) {
  const auto size = c.size("size", 1, 1000), n = c.size("n", 0, 1000);
  const Tensor table = c.in_place("table", {size}), rows = c.indices("rows", {n}, size);
  look_up[n](table, rows, c.input("values", {n}), true);
}

KILN_KERNEL(claims_alignment, Ptr x, Ptr y) { store(y, load(multiple_of(x, 16))); }

KILN_CASE(assumes_alignment, Case& c) {
  const Tensor x = c.input("x", {1});
  claims_alignment[1](x, c.output("y", {1}));
}
KILN_CASE(fine_aligned, Case& c) {
  c.offsets({0, 16});
  const Tensor x = c.input("x", {1});
  claims_alignment[1](x, c.output("y", {1}));
}

KILN_CASE(seed_from_host, Case& c) {
  static std::int64_t calls = 0;
  c.result("y", Tensor::rand({c.size("n", 1, 100)}, f32, ++calls));
}

KILN_CASE(fills_input, Case& c) {
  const Tensor x = c.input("x", {64});
  negate[1](x, c.output("y", {64}), 64, none);
  x.fill(0);
}

// Compiled code fuses one of the products with the difference, and the interpreter fuses neither.
KILN_KERNEL(residue, Ptr x, Ptr y) {
  auto v = load(x + arange(0, 64));
  store(y + arange(0, 64), v * v - (v + 0 * v) * v);
}

KILN_CASE(depends_on_fusing, Case& c) {
  const Tensor x = c.input("x", {64}, f32);
  residue[1](x, c.output("y", {64}, f32));
}

KILN_KERNEL(counted_total, Ptr x, Ptr counts, Ptr out) {
  atomic_add(counts, 1);
  store(out, load(out) + load(x + program_id(0)));
  atomic_add(counts + 1, 1);
}

KILN_CASE(race_between_counters, Case& c) {
  const auto n = c.size("n", 1, 100);
  const Tensor x = c.input("x", {n}, i32), out = c.in_place("out", {1}, i32);
  counted_total[n](x, c.scratch("counts", {2}, i32), out);
}

KILN_KERNEL(any_positive, Ptr x, Ptr y) { store(y, load(y) | (load(x) > 0)); }

KILN_CASE(flag_never_cleared, Case& c) {
  const Tensor x = c.input("x", {1});
  any_positive[1](x, c.output("y", {1}, boolean));
}

KILN_CASE(hole_in_result, Case& c) {
  const auto n = c.size("n", 2, 100);
  const Tensor x = c.input("x", {n}), y = Tensor::empty_like(x);
  negate[cdiv(n, 64)](x, y, n, one_too_few);
  c.result("y", y);
}

KILN_CASE(late_dtype, Case& c) {
  c.input("x", {1});
  c.dtype({f64});
}

KILN_CASE(fine_prefix, Case& c) {
  const auto n = c.size("n", 1, 100000), k = c.size("k", 1, n);
  const Tensor x = c.input("x", {n});
  negate[cdiv(k, 64)](x, c.output("y", {k}), k, none);
}

KILN_CASE(launches_nothing, Case& c) { c.input("x", {c.size("n", 1, 10)}); }

KILN_KERNEL(forgotten, Ptr x, int BLOCK_SIZE) { store(x + arange(0, BLOCK_SIZE), 0); }

#include <kiln/kiln.h>

using namespace kiln;

enum class Mode : std::uint8_t { add = 1, multiply = 4 };

KILN_ELEMENTWISE(tanh_gate, Value g, Value u) { return tanh(g) * u; }

KILN_ELEMENTWISE(combine, Value x, Scalar lambda, Value y, Mode mode, Index shift) {
  return (mode == Mode::add ? x + lambda * y : x * lambda * y) + shift;
}
KILN_DEFAULTS(combine, Mode::add, 0);

KILN_ELEMENTWISE_N(3, sin_cos_sign, Value x) { return {sin(x), cos(x), x > 0}; }

// It has the name of one of the library's.
KILN_ELEMENTWISE(relu, Value x) { return x + 100; }

KILN_KERNEL(axpy, Ptr x, Ptr y, Ptr bias, Scalar a, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto sum = a * load(x + offsets, mask) + load(y + offsets, mask);
  store(y + offsets, bias.present() ? sum + load(bias) : sum, mask);
}

KILN_KERNEL(fill_rounded, Ptr out, Scalar value, DType dtype, Mode mode, bool negate) {
  auto rounded = cast(cast(value, dtype), f32) + static_cast<int>(mode);
  store(out + program_id(0) * num_programs(1) + program_id(1), negate ? -rounded : rounded);
}

KILN_ELEMENTWISE_N(2, silu_backward, Value x, Scalar a) { return {x * a, x}; }

KILN_KERNEL(add_lists, PtrList targets, PtrList steps) {
  const Value index = program_id(0);
  for (const Value start : range(0, targets.numel(index), 64)) {
    const Value offsets = start + arange(0, 64);
    const Value mask = offsets < targets.numel(index);
    const Value pointers = targets[index] + offsets;
    store(pointers, load(pointers, mask) + load(steps[index] + offsets, mask), mask);
  }
}

// These go through memory in order, so their results show how their arguments alias.
KILN_KERNEL(reverse, Ptr x, Ptr y, Index n) {
  for (const Value i : range(0, n)) store(y + i, load(x + (n - 1 - i)));
}

KILN_KERNEL(add_index, Ptr y, Index n) {
  for (const Value i : range(0, n)) store(y + i, load(y + i) + i);
}

KILN_KERNEL(mix_both, Ptr x, Ptr y, Index n) {
  for (const Value i : range(0, n)) {
    store(x + i, load(x + i) + 1);
    store(y + i, 2 * load(y + (n - 1 - i)) + load(x));
  }
}

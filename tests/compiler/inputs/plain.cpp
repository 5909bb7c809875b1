// Kernels with no hints, for plain.test.
#include <kiln/kiln.h>

using namespace kiln;

KILN_KERNEL(add_bias, Ptr x, Ptr bias, Ptr y, Index n, Index size, Index channels) {
  auto offsets = program_id(0) * 1024 + arange(0, 1024);
  auto mask = offsets < n;
  auto channel = floor_mod(floor_div(offsets, size), channels);
  store(y + offsets, load(x + offsets, mask) + load(bias + channel, mask), mask);
}

KILN_KERNEL(look_up, Ptr table, Ptr ids, Ptr y, Index width) {
  auto offsets = program_id(0) * 1024 + arange(0, 1024);
  auto id = load(ids + offsets / width);
  store(y + offsets, load(table + id * width + offsets % width));
}

KILN_KERNEL(scale_row, Ptr x, Ptr y, Index width, Scalar beta, Index step) {
  auto columns = arange(0, 2048);
  auto mask = columns < width;
  auto v = cast(load(x + program_id(0) * width + columns, mask), f32);
  store(y + program_id(0) * width + columns, exp(v) / (1 - pow(beta, step)), mask);
}

KILN_KERNEL(differences, Ptr x, Ptr y) {
  auto offsets = program_id(0) * 512 + arange(0, 512);
  store(y + offsets, load(x + offsets + 1) - load(x + offsets));
}

KILN_KERNEL(accumulate, Ptr x, Ptr sums, MemoryOrder ORDER) {
  auto columns = arange(0, 1024);
  atomic_add(sums + columns, load(x + program_id(0) * 1024 + columns), true, ORDER);
}

KILN_KERNEL(clear_padded, Ptr x, Index width) {
  store(x + program_id(0) * (width + 1) + arange(0, 512), 0);
}

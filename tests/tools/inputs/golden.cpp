#include <kiln/kiln.h>
#include <kiln/testing.h>

using namespace kiln;

KILN_KERNEL(scale_rows, Ptr x, Ptr factor, Ptr y, Ptr calls, Index width, int BLOCK_SIZE) {
  auto columns = arange(0, BLOCK_SIZE);
  auto offsets = program_id(0) * width + columns;
  store(y + offsets, load(x + offsets, columns < width) * load(factor), columns < width);
  store(calls + program_id(0), load(calls + program_id(0)) + 1);
}

KILN_CASE(scale, testing::Case& c) {
  const auto rows = c.size("rows", 0, 100), width = c.size("width", 1, 300);
  const Tensor x = c.input("x", {rows, width}), factor = c.input("factor", {}, f32);
  const Tensor y = c.output("y", {rows, width}), calls = c.in_place("calls", {rows}, i64);
  scale_rows[rows](x, factor, y, calls, width, next_power_of_2(width));
}

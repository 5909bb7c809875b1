// Lesson 5: checking and timing. docs/lessons/5_check_and_bench.md explains it, and
// 5_check_and_bench.sh runs its commands. `faulty_max` and `textbook_serf` are wrong on purpose.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <algorithm>
#include <cstdio>
#include <vector>

using namespace kiln;

KILN_KERNEL(row_max, Ptr x, Ptr out, Index width, int BLOCK_SIZE) {
  auto columns = arange(0, BLOCK_SIZE);
  auto mask = columns < width;
  auto row = load(x + program_id(0) * width + columns, mask);
  store(out + program_id(0), max(row, 0, mask));
}

KILN_KERNEL(faulty_max, Ptr x, Ptr out, Index width, int BLOCK_SIZE) {
  auto columns = arange(0, BLOCK_SIZE);
  auto mask = columns < width;
  auto row = load(x + program_id(0) * width + columns, mask);
  store(out + program_id(0), max(row, 0));  // The planted fault: there is no mask.
}

std::vector<double> plain_row_max(const Tensor& x) {
  const std::vector<double> values = x.to_vector<double>();
  const auto width = x.shape()[1];
  std::vector<double> maxima;
  for (auto row = values.begin(); row != values.end(); row += width)
    maxima.push_back(*std::max_element(row, row + width));
  return maxima;
}

KILN_CASE(row_max, testing::Case& c) {
  const auto height = c.size("height", 1, 4096), width = c.size("width", 1, 1024);
  const Tensor x = c.input("x", {height, width}), out = c.output("out", {height});
  c.expect("out", [&] { return plain_row_max(x); });
  row_max[height](x, out, width, next_power_of_2(width));
}

KILN_CASE(faulty_max, testing::Case& c) {
  const auto height = c.size("height", 1, 4096), width = c.size("width", 1, 1024);
  const Tensor x = c.input("x", {height, width}), out = c.output("out", {height});
  c.expect("out", [&] { return plain_row_max(x); });
  faulty_max[height](x, out, width, next_power_of_2(width));
}

KILN_ELEMENTWISE(serf, Value x) { return x * erf(ops::softplus(x)); }
KILN_ELEMENTWISE(textbook_serf, Value x) { return x * erf(log(1 + exp(x))); }

// A test on one random matrix, which misses the fault.
int main() {
  const Tensor x = Tensor::randn({8, 100}, f32, /*seed=*/0);
  const Tensor out = Tensor::empty({8}, f32), faulty_out = Tensor::empty({8}, f32);
  row_max[8](x, out, 100, 128);
  faulty_max[8](x, faulty_out, 100, 128);
  testing::assert_close(out, plain_row_max(x));
  testing::assert_close(faulty_out, plain_row_max(x));
  std::puts("Both kernels are right on one random matrix.");
}

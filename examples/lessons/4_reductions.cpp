// Lesson 4: reductions. docs/lessons/4_reductions.md explains it.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <cmath>
#include <cstdio>
#include <vector>

using namespace kiln;

KILN_KERNEL(block_softmax, Ptr x, Ptr y, Index width, int BLOCK_SIZE) {
  auto columns = arange(0, BLOCK_SIZE);
  auto mask = columns < width;
  auto offsets = program_id(0) * width + columns;
  auto row = cast(load(x + offsets, mask), f32);

  auto powers = exp(row - max(row, 0, mask));
  store(y + offsets, powers / sum(powers, 0, mask), mask);
}

KILN_FORMULA(formula_softmax, Value x) {
  auto powers = exp(x - max(x));
  return powers / sum(powers);
}

KILN_FORMULA(entropy, Value x) {
  auto probability = formula_softmax(x);
  return logsumexp(x) - sum(probability * x);
}

// The softmax of each row of a matrix.
std::vector<double> plain_softmax(const Tensor& x) {
  std::vector<double> values = x.to_vector<double>();
  const auto width = x.shape()[1];
  for (auto start = 0L; start < x.numel(); start += width) {
    double total = 0;
    for (auto i = start; i < start + width; ++i) total += std::exp(values[i]);
    for (auto i = start; i < start + width; ++i) values[i] = std::exp(values[i]) / total;
  }
  return values;
}

// Throws if a tensor is not close to the reference.
void compare(const char* name, const Tensor& tensor, const std::vector<double>& expected) {
  testing::assert_close(tensor, expected);
  std::printf("%-19s [%ld, %ld] is right\n", name, tensor.shape()[0], tensor.shape()[1]);
}

int main() {
  const int height = 8, width = 100;
  const Tensor x = Tensor::randn({height, width}, f32, /*seed=*/0);
  const Tensor y = Tensor::empty_like(x);
  block_softmax[height](x, y, width, next_power_of_2(width));

  const Tensor by_rows = formula_softmax(x);
  const Tensor by_columns = formula_softmax.over(0)(x);

  const std::vector<double> expected = plain_softmax(x);
  std::vector<double> expected_entropy(height);
  for (int i = 0; i < height * width; ++i)
    expected_entropy[i / width] -= expected[i] * std::log(expected[i]);

  compare("block kernel", y, expected);
  compare("formula", by_rows, expected);
  compare("over(0), transposed", by_columns.transpose(0, 1), plain_softmax(x.transpose(0, 1)));
  compare("entropy", entropy(x), expected_entropy);
}

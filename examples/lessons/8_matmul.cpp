// Lesson 8: a matrix product. docs/lessons/8_matmul.md explains it.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <algorithm>
#include <cstdio>
#include <vector>

using namespace kiln;

// c = a · b, for contiguous matrices of [m, k], [k, n] and [m, n].
KILN_KERNEL(tiled_matmul, Ptr a, Ptr b, Ptr c, Index m, Index n, Index k, int TILE_M, int TILE_N,
            int TILE_K) {
  auto rows = expand_dims(program_id(0) * TILE_M + arange(0, TILE_M), 1);
  auto columns = expand_dims(program_id(1) * TILE_N + arange(0, TILE_N), 0);

  Var accumulator = zeros({TILE_M, TILE_N}, f32);
  for (Value start : range(0, k, TILE_K)) {
    auto a_columns = expand_dims(start + arange(0, TILE_K), 0);
    auto b_rows = expand_dims(start + arange(0, TILE_K), 1);
    auto a_tile = load(a + rows * k + a_columns, (rows < m) & (a_columns < k));
    auto b_tile = load(b + b_rows * n + columns, (b_rows < k) & (columns < n));
    accumulator = dot(a_tile, b_tile, accumulator);
  }
  store(c + rows * n + columns, accumulator, (rows < m) & (columns < n));
}

KILN_ELEMENTWISE(shifted_relu, Value product, Value bias) { return maximum(product + bias, 0); }

std::vector<double> plain_matmul(const Tensor& a, const Tensor& b) {
  const auto m = a.shape()[0], k = a.shape()[1], n = b.shape()[1];
  const std::vector<double> left = a.to_vector<double>(), right = b.to_vector<double>();
  std::vector<double> product(m * n);
  for (int row = 0; row < m; ++row)
    for (int column = 0; column < n; ++column)
      for (int i = 0; i < k; ++i)
        product[row * n + column] += left[row * k + i] * right[i * n + column];
  return product;
}

int main() {
  const int m = 100, n = 72, k = 200;
  const Tensor a = Tensor::randn({m, k}, bf16, /*seed=*/1);
  const Tensor b = Tensor::randn({k, n}, bf16, /*seed=*/2);
  const Tensor c = Tensor::empty({m, n}, bf16);
  tiled_matmul[{cdiv(m, 64), cdiv(n, 64)}](a, b, c, m, n, k, 64, 64, 32);

  std::vector<double> expected = plain_matmul(a, b);
  const testing::Tolerance tolerance{.ulps = 1, .absolute = 1e-3};
  testing::assert_close(c, expected, tolerance);
  std::puts("tiled_matmul is right");

  const Tensor bias = Tensor::randn({n}, bf16, /*seed=*/3);
  const Tensor fused = ops::matmul(a, b, shifted_relu, bias);

  const std::vector<double> biases = bias.to_vector<double>();
  for (int i = 0; i < m * n; ++i) expected[i] = std::max(expected[i] + biases[i % n], 0.0);
  testing::assert_close(fused, expected, tolerance);
  std::puts("ops::matmul with an epilogue is right");
}

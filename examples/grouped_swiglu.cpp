// The first half of a mixture-of-experts layer: y = silu(x · gate[e]) * (x · up[e]), where expert e
// owns rows offsets[e] to offsets[e + 1] of x.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <cmath>
#include <cstdio>
#include <vector>

using namespace kiln;

// A program takes one expert and one strip of columns, and loops over that expert's rows, so the
// host need not read the offsets to size the grid.
KILN_KERNEL(grouped_swiglu, Ptr x, Ptr gate, Ptr up, Ptr offsets, Ptr y, Index k, Index n,
            int BLOCK_M, int BLOCK_N, int BLOCK_K) {
  auto expert = program_id(1), column = program_id(0) * BLOCK_N;
  auto first = load(offsets + expert), end = load(offsets + expert + 1);
  // These end with the expert's rows, so a last, partial tile leaves the next expert's alone.
  auto inputs = make_tensor_descriptor(x, {end, k}, {k, 1}, {BLOCK_M, BLOCK_K});
  auto outputs = make_tensor_descriptor(y, {end, n}, {n, 1}, {BLOCK_M, BLOCK_N});
  auto gates = make_tensor_descriptor(gate + expert * k * n, {k, n}, {n, 1}, {BLOCK_K, BLOCK_N});
  auto ups = make_tensor_descriptor(up + expert * k * n, {k, n}, {n, 1}, {BLOCK_K, BLOCK_N});
  for (const Value row : range(first, end, BLOCK_M)) {
    Var g = zeros({BLOCK_M, BLOCK_N}, f32), u = zeros({BLOCK_M, BLOCK_N}, f32);
    for (const Value start : range(0, k, BLOCK_K)) {
      auto tile = inputs.load({row, start});  // loaded once for both products
      g = dot(tile, gates.load({start, column}), g);
      u = dot(tile, ups.load({start, column}), u);
    }
    outputs.store({row, column}, g * sigmoid(g) * u);
  }
}

Tensor waves(const Shape& shape, double frequency) {
  std::vector<double> values(shape.numel());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(frequency * i * i) / 2;
  return Tensor::from(values, bf16).reshape(shape);
}

KILN_CASE(grouped_swiglu, testing::Case& c) {
  c.dtype({bf16, f16});
  const auto rows = c.size("rows", 0, 4096), k = c.size("k", 1, 1024), n = c.size("n", 1, 1024);
  const auto third = std::floor(static_cast<double>(rows) / 3);
  const Tensor offsets = c.given("offsets", {0, third, third, static_cast<double>(rows)}, i32);
  const Tensor x = c.input("x", {rows, k}), y = c.output("y", {rows, n});
  const Tensor gate = c.input("gate", {3, k, n}), up = c.input("up", {3, k, n});
  grouped_swiglu[{cdiv(n, 32), 3}](x, gate, up, offsets, y, k, n, 64, 32, 32);
}

int main() {
  const std::vector<int> offsets = {0, 5, 5, 76, 93};  // expert 1 is idle, and 2 needs two tiles
  const int experts = 4, rows = offsets.back(), k = 75, n = 45;
  Tensor x = waves({rows, k}, 1), y = Tensor::empty({rows, n}, bf16);
  Tensor gate = waves({experts, k, n}, 2), up = waves({experts, k, n}, 3);
  grouped_swiglu[{cdiv(n, 32), experts}](x, gate, up, Tensor::from(offsets), y, k, n, 64, 32, 32);

  const auto xs = x.to_vector<double>();
  const auto gates = gate.to_vector<double>(), ups = up.to_vector<double>();
  std::vector<double> want;
  for (int e = 0; e < experts; ++e) {
    for (int row = offsets[e]; row < offsets[e + 1]; ++row) {
      for (int column = 0; column < n; ++column) {
        double g = 0, u = 0;
        for (int i = 0; i < k; ++i) {
          g += xs[row * k + i] * gates[(e * k + i) * n + column];
          u += xs[row * k + i] * ups[(e * k + i) * n + column];
        }
        want.push_back(g / (1 + std::exp(-g)) * u);
      }
    }
  }

  testing::assert_close(y, want, {{.ulps = 1, .absolute = 1e-5}});  // sums in f32 may cancel
  std::printf("grouped_swiglu: %d rows over %d experts match\n", rows, experts);
}

// Cases for the kernels of block_kernels.h and attention.h, and one for an operator.
//
//     kiln check --load examples/cases.cpp
//     kiln bench --load examples/cases.cpp
//     kiln cache warm --load examples/cases.cpp --arch sm_90
#include <kiln/testing.h>

#include <cmath>

#include "attention.h"
#include "block_kernels.h"

using namespace kiln;
using namespace block;

KILN_CASE(sigmoid, testing::Case& c) {
  const auto n = c.size("n", 0, 1 << 26);
  const int block = c.choose("block", {2048, 256});
  const Tensor x = c.input("x", {n}), y = c.output("y", {n});
  c.expect("y", [&] {
    std::vector<double> values = x.to_vector<double>();
    for (double& value : values) value = 1 / (1 + std::exp(-value));
    return values;
  });
  block_sigmoid[cdiv(n, block)](x, y, n, block);
}

// A case may launch several kernels.
KILN_CASE(relu, testing::Case& c) {
  const auto n = c.size("n", 0, 1 << 26);
  const Tensor y = c.output("y", {n});
  block_relu[cdiv(n, 2048)](c.input("x", {n}), y, n, 2048);
  const Tensor grad = c.input("grad", {n});
  block_relu_backward[cdiv(n, 2048)](grad, y, c.output("grad_x", {n}), n, 2048);
}

KILN_CASE(leaky_relu_of_exp, testing::Case& c) {
  const auto n = c.size("n", 0, 1 << 26);
  const Tensor x = c.in_place("x", {n});
  block_exp[cdiv(n, 2048)](x, x, n, 2048);
  block_leaky_relu_[cdiv(n, 2048)](x, n, 0.01, 2048);
}

KILN_CASE(silu_mul, testing::Case& c) {
  const auto n = c.size("n", 0, 1 << 26);
  const Tensor gate = c.input("gate", {n}), up = c.input("up", {n}), grad = c.input("grad", {n});
  const Tensor grad_gate = c.output("grad_gate", {n}), grad_up = c.output("grad_up", {n});
  block_silu_mul[cdiv(n, 2048)](gate, up, c.output("y", {n}), n, 2048);
  block_silu_mul_backward[cdiv(n, 2048)](grad, gate, up, grad_gate, grad_up, n, 2048);
}

KILN_CASE(silu_mul_rows, testing::Case& c) {
  const auto rows = c.size("rows", 0, 8192), width = c.size("width", 1, 4096);
  const Tensor x = c.input("x", {rows, 2 * width}), y = c.output("y", {rows, width});
  block_silu_mul_rows[rows](x, y, width, next_power_of_2(width));
}

KILN_CASE(attention, testing::Case& c) {
  c.dtype({bf16, f16});
  const auto heads = c.size("heads", 1, 32), length = c.size("length", 1, 4096);
  const Shape shape{heads, length, 64};
  const Tensor q = c.input("q", shape), k = c.input("k", shape), v = c.input("v", shape);
  example::causal_attention[{cdiv(length, 64), heads}](q, k, v, c.output("out", shape), heads,
                                                       length, length * 64, 0.125, 64, 64, 64);
}

KILN_CASE(softmax, testing::Case& c) {
  c.dtype({bf16});
  const auto rows = c.size("rows", 1, 64), width = c.size("width", 1, 256);
  c.result("y", ops::softmax(c.input("x", {rows, width})));
}

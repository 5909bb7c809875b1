// Lesson 3: a formula and its gradient. docs/lessons/3_formula.md explains it.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <cmath>
#include <cstdio>
#include <vector>

using namespace kiln;

KILN_ELEMENTWISE(serf, Value x, Scalar beta) { return x * erf(ops::softplus(beta * x)); }
KILN_DEFAULTS(serf, 1.0);

KILN_ELEMENTWISE(bias_serf, Value x, Value bias) { return serf(x + bias); }

double plain_serf(double x, double beta = 1) {
  return x * std::erf(std::log1p(std::exp(beta * x)));
}

// The derivative, by central differences.
double plain_slope(double x) { return (plain_serf(x + 1e-6) - plain_serf(x - 1e-6)) / 2e-6; }

// Prints a tensor, and throws if it is not close to the reference.
void show(const char* name, const Tensor& tensor, const std::vector<double>& expected) {
  std::printf("%-9s", name);
  for (const double value : tensor.to_vector<double>()) std::printf(" %5.2f", value);
  std::printf("\n");
  testing::assert_close(tensor, expected);
}

int main() {
  const Tensor x = Tensor::from({-2, -1, 0, 1, 2, 3}, f32).reshape({2, 3});
  const Tensor y = serf(x);

  const Tensor grad_y = Tensor::full({2, 3}, 1, f32);
  const Tensor grad_x = serf.backward(grad_y, x)[0];

  const Tensor bias = Tensor::from({0.5, 1, -1}, f32);
  const Tensor grad_bias = bias_serf.backward(grad_y, x, bias)[1];

  const std::vector<double> inputs = x.to_vector<double>(), biases = bias.to_vector<double>();
  std::vector<double> expected_y, expected_grad_x, expected_grad_bias(3), expected_in_place;
  for (int i = 0; i < 6; ++i) {
    expected_y.push_back(plain_serf(inputs[i]));
    expected_grad_x.push_back(plain_slope(inputs[i]));
    expected_grad_bias[i % 3] += plain_slope(inputs[i] + biases[i % 3]);
    expected_in_place.push_back(plain_serf(inputs[i], 2));
  }

  serf.into(x)(x, 2.0);

  show("y", y, expected_y);
  show("grad_x", grad_x, expected_grad_x);
  show("grad_bias", grad_bias, expected_grad_bias);
  show("in place", x, expected_in_place);
}

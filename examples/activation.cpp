// An activation of your own. `kiln check --load` and `kiln bench --load` take this file as it is.
#include <kiln/kiln.h>

#include <cstdio>

using namespace kiln;

// SERF: x * erf(softplus(x)), with a temperature.
KILN_ELEMENTWISE(serf, Value x, Scalar beta) { return x * erf(ops::softplus(beta * x)); }
KILN_DEFAULTS(serf, 1.0);

KILN_ELEMENTWISE(bias_serf, Value x, Value bias) { return serf(x + bias); }

int main() {
  const Tensor x = Tensor::from({-2, -1, 0, 1, 2, 3}, bf16).reshape({2, 3});
  const Tensor bias = Tensor::from({1, 0, -1}, bf16);

  const Tensor y = bias_serf(x, bias);
  const std::vector<Tensor> grads = bias_serf.backward(Tensor::full({2, 3}, 1, bf16), x, bias);
  serf.into(x)(x, 2.0);  // in place

  for (const Tensor& tensor : {y, grads[0], grads[1], x}) {
    for (const double value : tensor.to_vector<double>()) std::printf("%g ", value);
    std::printf("\n");
  }
}

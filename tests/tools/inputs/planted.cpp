// Formulas and kernels with a fault each.
#include <kiln/kiln.h>

#include <cstdio>
#include <string_view>

using namespace kiln;

KILN_ELEMENTWISE(overflows, Value x) { return log(1 + exp(x)); }

KILN_ELEMENTWISE(wrong_backward, Value x) { return x * sigmoid(x); }
KILN_BACKWARD(wrong_backward, Value grad, Value x) { return grad * sigmoid(x); }

KILN_ELEMENTWISE(power, Value x, int exponent) { return pow(x, exponent); }

KILN_ELEMENTWISE(makes_nan, Value x) {
  auto unused = where(x > 0, sqrt(x), 0);
  auto logarithm = log(x + 1);
  return unused + logarithm;
}

KILN_KERNEL(reads_too_far, Ptr x) { store(x, load(x + 4)); }

// Fused with the subtraction, the product keeps the bits that the interpreter rounds away.
KILN_KERNEL(depends_on_fusing, Ptr x) {
  auto v = load(x + 2);
  store(x + 2, v * v - 0x1.002p24);
}

int main(int, char** arguments) {
  const std::string_view which = arguments[1];
  const Tensor x = Tensor::from({-0.5, 1, 0x1.001p12, -2}, f32);
  try {
    if (which == "nan") makes_nan(x);
    if (which == "bounds") reads_too_far[1](x);
    if (which == "differs") depends_on_fusing[1](x);
    if (which == "fine") ops::bias_gelu.backward(x, x, x.slice(0, 0, 1));
  } catch (const Error& error) {
    std::puts(error.what());
  }
}

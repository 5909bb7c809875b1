#include <kiln/kiln.h>

using namespace kiln;

KILN_FORMULA(standardise, Value x, std::optional<Value> weight, Scalar eps) {
  auto y = (x - mean(x)) * rsqrt(variance(x) + eps);
  return weight ? y * *weight : y;
}
KILN_DEFAULTS(standardise, nullptr, 1e-5);

KILN_FORMULA_N(3, peaks, Value x, int GROUP) {
  return {logsumexp(x, Groups{GROUP}), x / max(abs(x), Groups{GROUP}), argmax(x)};
}

KILN_ELEMENTWISE_N(2, double_and_root, Value x, Value y) { return {2 * x, sqrt(x * y)}; }

KILN_FORMULA(with_residuals, Value a, Value b, Value c) { return (a + b) / sum(a + b) + c; }

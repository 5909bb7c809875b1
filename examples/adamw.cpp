// One fused AdamW step: a single pass updates the f32 weights and both moments in place, from
// bf16 gradients.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <cmath>
#include <cstdio>
#include <vector>

using namespace kiln;

// The hyperparameters are Scalars, not constants, so a schedule never compiles the kernel again.
KILN_KERNEL(adamw, Ptr weights, Ptr grads, Ptr means, Ptr variances, Index n, Scalar lr,
            Scalar beta1, Scalar beta2, Scalar eps, Scalar decay, Scalar correction1,
            Scalar correction2, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto g = cast(load(grads + offsets, mask), f32);  // or g * g would be rounded to bf16
  auto m = beta1 * load(means + offsets, mask) + (1 - beta1) * g;
  auto v = beta2 * load(variances + offsets, mask) + (1 - beta2) * g * g;
  auto update = m / correction1 / (sqrt(v / correction2) + eps);
  store(weights + offsets, load(weights + offsets, mask) * (1 - lr * decay) - lr * update, mask);
  store(means + offsets, m, mask);
  store(variances + offsets, v, mask);
}

KILN_CASE(adamw, testing::Case& c) {
  const auto n = c.size("n", 0, 1 << 26);
  const Tensor weights = c.in_place("weights", {n}, f32), grads = c.input("grads", {n});
  const Tensor means = c.in_place("means", {n}, f32);
  const Tensor variances = c.in_place("variances", {n}, f32, {{0, 1}});
  adamw[cdiv(n, 1024)](weights, grads, means, variances, n, 1e-2, 0.9, 0.999, 1e-8, 0.1, 0.1, 0.001,
                       1024);
}

int main() {
  const int n = 5003, steps = 3;
  const double lr = 1e-2, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, decay = 0.1;
  std::vector<double> w(n), g(n), m(n), v(n);
  for (int i = 0; i < n; ++i) w[i] = std::sin(i);
  Tensor weights = Tensor::from(w, f32);
  Tensor means = Tensor::zeros_like(weights), variances = Tensor::zeros_like(weights);

  for (int step = 1; step <= steps; ++step) {
    for (int i = 0; i < n; ++i) g[i] = std::cos(i * step);
    Tensor grads = Tensor::from(g, bf16);
    // On the host: in the kernel, every thread would compute these powers of Scalars in f64.
    const double correction1 = 1 - std::pow(beta1, step), correction2 = 1 - std::pow(beta2, step);
    adamw[cdiv(n, 1024)](weights, grads, means, variances, n, lr, beta1, beta2, eps, decay,
                         correction1, correction2, 1024);

    g = grads.to_vector<double>();  // as rounded to bf16
    for (int i = 0; i < n; ++i) {
      m[i] = beta1 * m[i] + (1 - beta1) * g[i];
      v[i] = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
      w[i] -= lr * (decay * w[i] + m[i] / correction1 / (std::sqrt(v[i] / correction2) + eps));
    }
  }

  testing::assert_close(weights, w);
  testing::assert_close(means, m);
  testing::assert_close(variances, v, {{.ulps = 16, .absolute = 0}});  // small, and never cancels
  std::printf("adamw: %d weights match after %d steps\n", n, steps);
}

// Elementwise twins with much arithmetic: activations, and an optimiser's step.
#include "twin.h"

using namespace kiln;

TWIN(soft_cap, (Ptr x, Ptr y, Index n, Scalar cap, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto v = cast(load(x + o, mask), f32);
  store(y + o, cap * (2 * sigmoid(2 * v / cap) - 1), mask);
})

TWIN(erf_gelu, (Ptr x, Ptr y, Index n, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto v = cast(load(x + o, mask), f32);
  store(y + o, 0.5 * v * (1 + erf(v * 0.7071067811865476)), mask);
})

TWIN(softplus_mish, (Ptr x, Ptr y, Index n, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto v = cast(load(x + o, mask), f32);
  auto softplus = where(v > 20, v, log1p(exp(v)));
  store(y + o, v * tanh(softplus), mask);
})

TWIN(from_polar, (Ptr radius, Ptr angle, Ptr x, Ptr y, Index n, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto r = cast(load(radius + o, mask), f32);
  auto a = cast(load(angle + o, mask), f32);
  store(x + o, r * cos(a), mask);
  store(y + o, r * sin(a), mask);
})

TWIN(direction_cosine, (Ptr x, Ptr y, Ptr cosine, Index n, Scalar eps, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto u = load(x + o, mask);
  auto v = load(y + o, mask);
  store(cosine + o, u / (sqrt(u * u + v * v) + eps), mask);
})

TWIN(adamw_step,
     (Ptr weight, Ptr grad, Ptr mean, Ptr variance, Index n, Scalar rate, Scalar beta1,
      Scalar beta2, Scalar eps, Scalar decay, Scalar correction1, Scalar correction2, int BLOCK),
     {
       auto o = program_id(0) * BLOCK + arange(0, BLOCK);
       auto mask = o < n;
       auto w = load(weight + o, mask);
       auto g = cast(load(grad + o, mask), f32);
       auto m = beta1 * load(mean + o, mask) + (1 - beta1) * g;
       auto v = beta2 * load(variance + o, mask) + (1 - beta2) * g * g;
       auto update = m / correction1 / (sqrt(v / correction2) + eps);
       store(weight + o, w * (1 - rate * decay) - rate * update, mask);
       store(mean + o, m, mask);
       store(variance + o, v, mask);
     })

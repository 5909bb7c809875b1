// Twins that reduce rows whose width is no power of two.
#include <cmath>

#include "twin.h"

using namespace kiln;

TWIN(row_softmax, (Ptr x, Ptr y, Index width, int BLOCK), {
  auto row = program_id(0);
  auto c = arange(0, BLOCK);
  auto mask = c < width;
  auto v = cast(load(x + row * width + c, mask, -INFINITY), f32);
  auto powers = exp(v - max(v, 0));
  store(y + row * width + c, powers / sum(powers, 0), mask);
})

TWIN(row_rms_norm, (Ptr x, Ptr weight, Ptr y, Index width, Scalar eps, int BLOCK), {
  auto row = program_id(0);
  auto c = arange(0, BLOCK);
  auto mask = c < width;
  auto v = cast(load(x + row * width + c, mask, 0.0), f32);
  auto scale = rsqrt(sum(v * v, 0) / width + eps);
  auto w = cast(load(weight + c, mask), f32);
  store(y + row * width + c, v * scale * w, mask);
})

TWIN(row_layer_norm, (Ptr x, Ptr weight, Ptr bias, Ptr y, Index width, Scalar eps, int BLOCK), {
  auto row = program_id(0);
  auto c = arange(0, BLOCK);
  auto mask = c < width;
  auto v = cast(load(x + row * width + c, mask, 0.0), f32);
  auto centred = where(mask, v - sum(v, 0) / width, 0.0);
  auto scale = 1.0 / sqrt(sum(centred * centred, 0) / width + eps);
  auto w = cast(load(weight + c, mask), f32);
  auto b = cast(load(bias + c, mask), f32);
  store(y + row * width + c, centred * scale * w + b, mask);
})

TWIN(row_logsumexp, (Ptr x, Ptr y, Index width, int BLOCK), {
  auto row = program_id(0);
  Var highest = full({}, -INFINITY, f32);
  Var total = zeros({}, f32);
  for (Value start : range(0, width, BLOCK)) {
    auto c = start + arange(0, BLOCK);
    auto v = cast(load(x + row * width + c, c < width, -INFINITY), f32);
    auto raised = maximum(highest, max(v, 0));
    total = total * exp(highest - raised) + sum(exp(v - raised), 0);
    highest = raised;
  }
  store(y + row, highest + log(total));
})

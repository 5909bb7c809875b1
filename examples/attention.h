// The forward of causal attention, as FlashAttention computes it: a block of queries goes through
// the keys up to its own, and keeps a running softmax, so that no matrix of scores is ever stored.
#pragma once

#include <kiln/kiln.h>

#include <limits>
#include <numbers>

namespace example {

using namespace kiln;

// The bare instruction. `exp2` would keep subnormal results, which are lost in a sum of at least 1.
inline Value power_of_2(const Value& x) {
  return inline_ptx("ex2.approx.ftz.f32 $0, $1;", {x}, exp2(x));
}

// `scale` is positive. Each tensor is a contiguous [heads, length, HEAD_SIZE]. The grid is
// {cdiv(length, BLOCK_M), heads}.
KILN_KERNEL(causal_attention, Ptr queries, Ptr keys, Ptr values, Ptr out, Index heads, Index length,
            Index head_stride, Scalar scale, int HEAD_SIZE, int BLOCK_M, int BLOCK_N) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Value head = program_id(1);
  // The longest rows start first.
  const Value first = (num_programs(0) - 1 - program_id(0)) * BLOCK_M;
  const auto blocks_of = [&](Ptr tensor, int rows) {
    return make_tensor_descriptor(tensor, {heads, length, HEAD_SIZE}, {head_stride, HEAD_SIZE, 1},
                                  {1, rows, HEAD_SIZE});
  };
  const auto load_rows = [&](Ptr tensor, int rows, const Value& start) {
    return reshape(blocks_of(tensor, rows).load({head, start, 0}), {rows, HEAD_SIZE});
  };

  const Value q = load_rows(queries, BLOCK_M, first);
  const Value rows = expand_dims(first + arange(0, BLOCK_M), 1);
  const Value factor = cast(scale * std::numbers::log2e, f32);
  Var highest = full({BLOCK_M}, -infinity, f32);
  Var total = zeros({BLOCK_M}, f32);
  Var sums = zeros({BLOCK_M, HEAD_SIZE}, f32);
  for (const Value start : range(0, first + BLOCK_M, BLOCK_N)) {
    Var scores = dot(q, trans(load_rows(keys, BLOCK_N, start)));
    if_then(start + BLOCK_N > first, [&] {
      scores = where(expand_dims(start + arange(0, BLOCK_N), 0) <= rows, scores, -infinity);
    });
    const Value higher = maximum(highest, max(scores, 1) * factor);
    const Value weights = power_of_2(scores * factor - expand_dims(higher, 1));
    const Value fading = power_of_2(highest - higher);
    total = total * fading + sum(weights, 1);
    sums = dot(cast(weights, values.dtype()), load_rows(values, BLOCK_N, start),
               sums * expand_dims(fading, 1));
    highest = higher;
  }
  blocks_of(out, BLOCK_M).store({head, first, 0}, expand_dims(sums * expand_dims(1 / total, 1), 0));
}

}  // namespace example

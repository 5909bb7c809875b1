// Twins whose tiles have two dimensions.
#include "twin.h"

using namespace kiln;

TWIN(tile_transpose, (Ptr x, Ptr y, Index m, Index n, int BLOCK_M, int BLOCK_N), {
  auto i = expand_dims(program_id(0) * BLOCK_M + arange(0, BLOCK_M), 1);
  auto j = expand_dims(program_id(1) * BLOCK_N + arange(0, BLOCK_N), 0);
  auto mask = (i < m) & (j < n);
  store(y + j * m + i, load(x + i * n + j, mask), mask);
})

TWIN(strided_add,
     (Ptr a, Ptr b, Ptr y, Index m, Index n, Index stride_am, Index stride_an, Index stride_bm,
      Index stride_bn, Index stride_ym, Index stride_yn, int BLOCK_M, int BLOCK_N),
     {
       auto i = expand_dims(program_id(0) * BLOCK_M + arange(0, BLOCK_M), 1);
       auto j = expand_dims(program_id(1) * BLOCK_N + arange(0, BLOCK_N), 0);
       auto mask = (i < m) & (j < n);
       auto u = cast(load(a + i * stride_am + j * stride_an, mask), f32);
       auto v = cast(load(b + i * stride_bm + j * stride_bn, mask), f32);
       store(y + i * stride_ym + j * stride_yn, u + v, mask);
     })

TWIN(rotary,
     (Ptr x, Ptr cosines, Ptr sines, Ptr positions, Ptr y, Index heads, Index half, int BLOCK_HEADS,
      int BLOCK_HALF),
     {
       auto token = program_id(0);
       auto h = expand_dims(arange(0, BLOCK_HEADS), 1);
       auto d = expand_dims(arange(0, BLOCK_HALF), 0);
       auto mask = (h < heads) & (d < half);
       auto position = load(positions + token);
       auto c = cast(load(cosines + position * half + d, d < half), f32);
       auto s = cast(load(sines + position * half + d, d < half), f32);
       auto o = (token * heads + h) * 2 * half + d;
       auto first = cast(load(x + o, mask), f32);
       auto second = cast(load(x + o + half, mask), f32);
       store(y + o, first * c - second * s, mask);
       store(y + o + half, second * c + first * s, mask);
     })

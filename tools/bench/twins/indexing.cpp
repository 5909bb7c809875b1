// Twins that find their addresses with / and %.
#include "twin.h"

using namespace kiln;

TWIN(bias_relu, (Ptr x, Ptr bias, Ptr y, Index n, Index hw, Index channels, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto v = cast(load(x + o, mask), f32);
  auto b = cast(load(bias + o / hw % channels, mask), f32);
  store(y + o, maximum(v + b, 0.0), mask);
})

TWIN(split_heads, (Ptr x, Ptr y, Index n, Index tokens, Index heads, Index head_dim, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto d = o % head_dim;
  auto token = o / head_dim % tokens;
  auto head = o / (head_dim * tokens);
  store(y + o, load(x + (token * heads + head) * head_dim + d, mask), mask);
})

TWIN(packed_swiglu, (Ptr x, Ptr y, Index n, Index width, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto source = o / width * 2 * width + o % width;
  auto gate = cast(load(x + source, mask), f32);
  auto up = cast(load(x + source + width, mask), f32);
  store(y + o, gate * sigmoid(gate) * up, mask);
})

TWIN(paged_append,
     (Ptr keys, Ptr slots, Ptr cache, Index heads, Index head_dim, Index page_size, int BLOCK), {
       auto token = program_id(0);
       auto c = arange(0, BLOCK);
       auto mask = c < heads * head_dim;
       auto slot = load(slots + token);
       auto page = slot / page_size;
       auto line = (page * heads + c / head_dim) * page_size + slot % page_size;
       auto key = load(keys + token * heads * head_dim + c, mask);
       store(cache + line * head_dim + c % head_dim, key, mask);
     })

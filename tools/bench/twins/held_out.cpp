// Twins on which the compiler is not tuned, written from the language's documentation alone.
#include <limits>

#include "twin.h"

using namespace kiln;

constexpr double infinity = std::numeric_limits<double>::infinity();

TWIN(pixel_shuffle, (Ptr x, Ptr y, Index n, Index height, Index width, Index factor, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto column = o % (width * factor);
  auto row = o / (width * factor) % (height * factor);
  auto plane = o / (width * factor * height * factor);
  auto channel = (plane * factor + row % factor) * factor + column % factor;
  auto source = (channel * height + row / factor) * width + column / factor;
  store(y + o, load(x + source, mask), mask);
})

TWIN(group_norm_silu,
     (Ptr x, Ptr mean, Ptr rstd, Ptr gamma, Ptr beta, Ptr y, Index pixels, Index channels,
      Index groups, int BLOCK),
     {
       auto image = program_id(1);
       auto o = program_id(0) * BLOCK + arange(0, BLOCK);
       auto mask = o < pixels * channels;
       auto c = o % channels;
       auto group = image * groups + c / (channels / groups);
       auto v = cast(load(x + image * pixels * channels + o, mask), f32);
       v = (v - load(mean + group, mask)) * load(rstd + group, mask);
       v = v * cast(load(gamma + c, mask), f32) + cast(load(beta + c, mask), f32);
       store(y + image * pixels * channels + o, v * sigmoid(v), mask);
     })

TWIN(paged_scores,
     (Ptr queries, Ptr cache, Ptr table, Ptr scores, Index length, Index heads, Index head_dim,
      Index page_size, Index table_stride, Scalar scale, int BLOCK_T, int BLOCK_D),
     {
       auto sequence = program_id(0) / heads;
       auto head = program_id(0) % heads;
       auto t = program_id(1) * BLOCK_T + arange(0, BLOCK_T);
       auto d = arange(0, BLOCK_D);
       auto q = cast(load(queries + program_id(0) * head_dim + d, d < head_dim, 0.0), f32);
       auto page = load(table + sequence * table_stride + t / page_size, t < length, 0);
       auto line = ((page * page_size + t % page_size) * heads + head) * head_dim;
       auto mask = expand_dims(t < length, 1) & expand_dims(d < head_dim, 0);
       auto k = cast(load(cache + expand_dims(line, 1) + expand_dims(d, 0), mask, 0.0), f32);
       store(scores + program_id(0) * length + t, sum(k * expand_dims(q, 0), 1) * scale,
             t < length);
     })

TWIN(expert_combine,
     (Ptr x, Ptr sources, Ptr gates, Ptr y, Index width, Index top_k, Index x_stride,
      Index y_stride, int BLOCK),
     {
       auto token = program_id(0);
       auto c = program_id(1) * BLOCK + arange(0, BLOCK);
       auto mask = c < width;
       Var total = zeros({BLOCK}, f32);
       for (Value k : range(0, top_k)) {
         auto source = load(sources + token * top_k + k);
         auto gate = load(gates + token * top_k + k);
         total += gate * cast(load(x + source * x_stride + c, mask), f32);
       }
       store(y + token * y_stride + c, total, mask);
     })

TWIN(max_pool,
     (Ptr x, Ptr y, Index n, Index height, Index width, Index out_height, Index out_width,
      int BLOCK),
     {
       auto o = program_id(0) * BLOCK + arange(0, BLOCK);
       auto mask = o < n;
       auto left = o % out_width * 2 - 1;
       auto top = o / out_width % out_height * 2 - 1;
       auto plane = o / (out_width * out_height);
       auto best = full({BLOCK}, -infinity, f32);
       for (int i = 0; i < 3; ++i) {
         for (int j = 0; j < 3; ++j) {
           auto row = top + i;
           auto column = left + j;
           auto inside = mask & (row >= 0) & (row < height) & (column >= 0) & (column < width);
           auto v = load(x + (plane * height + row) * width + column, inside, -infinity);
           best = maximum(best, cast(v, f32));
         }
       }
       store(y + o, best, mask);
     })

TWIN(resize_normalise,
     (Ptr x, Ptr mean, Ptr deviation, Ptr y, Index height, Index width, Index side, Scalar step_y,
      Scalar step_x, int BLOCK),
     {
       auto image = program_id(1);
       auto o = program_id(0) * BLOCK + arange(0, BLOCK);
       auto mask = o < side * side;
       auto fy = maximum((cast(o / side, f32) + 0.5) * step_y - 0.5, 0.0);
       auto fx = maximum((cast(o % side, f32) + 0.5) * step_x - 0.5, 0.0);
       auto y0 = cast(fy, i32);
       auto x0 = cast(fx, i32);
       auto y1 = minimum(y0 + 1, height - 1);
       auto x1 = minimum(x0 + 1, width - 1);
       auto wy = fy - y0;
       auto wx = fx - x0;
       for (int c = 0; c < 3; ++c) {
         auto source = x + image * height * width * 3 + c;
         auto v00 = cast(load(source + (y0 * width + x0) * 3, mask), f32);
         auto v01 = cast(load(source + (y0 * width + x1) * 3, mask), f32);
         auto v10 = cast(load(source + (y1 * width + x0) * 3, mask), f32);
         auto v11 = cast(load(source + (y1 * width + x1) * 3, mask), f32);
         auto v = (v00 * (1 - wx) + v01 * wx) * (1 - wy) + (v10 * (1 - wx) + v11 * wx) * wy;
         auto normalised = (v / 255.0 - load(mean + c)) / load(deviation + c);
         store(y + (image * 3 + c) * side * side + o, normalised, mask);
       }
     })

TWIN(gptq_dequantise,
     (Ptr words, Ptr zero_words, Ptr scales, Ptr y, Index rows, Index columns, Index group_size,
      int BLOCK_K, int BLOCK_N),
     {
       auto k = expand_dims(program_id(0) * BLOCK_K + arange(0, BLOCK_K), 1);
       auto c = expand_dims(program_id(1) * BLOCK_N + arange(0, BLOCK_N), 0);
       auto mask = (k < rows) & (c < columns);
       auto group = k / group_size;
       auto word = load(words + k / 8 * columns + c, mask);
       auto zero_word = load(zero_words + group * (columns / 8) + c / 8, mask);
       auto scale = load(scales + group * columns + c, mask);
       auto level = (word >> (k % 8 * 4)) & 15;
       auto zero = (zero_word >> (c % 8 * 4)) & 15;
       store(y + k * columns + c, cast(level - zero, f16) * scale, mask);
     })

TWIN(layer_norm_backward,
     (Ptr dy, Ptr x, Ptr gamma, Ptr mean, Ptr rstd, Ptr dx, Ptr partial_dgamma, Index rows,
      Index width, Index stride, Index rows_each, int BLOCK),
     {
       auto first = program_id(0) * rows_each;
       auto c = arange(0, BLOCK);
       auto mask = c < width;
       auto w = cast(load(gamma + c, mask, 0.0), f32);
       Var dgamma = zeros({BLOCK}, f32);
       for (Value row : range(first, minimum(first + rows_each, rows))) {
         auto g = cast(load(dy + row * stride + c, mask, 0.0), f32);
         auto v = cast(load(x + row * stride + c, mask, 0.0), f32);
         auto r = load(rstd + row);
         auto normal = where(mask, (v - load(mean + row)) * r, 0.0);
         auto c1 = sum(normal * w * g, 0) / width;
         auto c2 = sum(w * g, 0) / width;
         store(dx + row * stride + c, (w * g - (normal * c1 + c2)) * r, mask);
         dgamma += g * normal;
       }
       store(partial_dgamma + program_id(0) * width + c, dgamma, mask);
     })

TWIN(distillation_loss,
     (Ptr student, Ptr teacher, Ptr loss, Index rows, Index classes, Index stride,
      Scalar temperature, int ROWS, int BLOCK),
     {
       auto r = program_id(0) * ROWS + arange(0, ROWS);
       auto c = expand_dims(arange(0, BLOCK), 0);
       auto mask = expand_dims(r < rows, 1) & (c < classes);
       auto o = expand_dims(r, 1) * stride + c;
       auto s = cast(load(student + o, mask, -1e4), f32) / temperature;
       auto t = cast(load(teacher + o, mask, -1e4), f32) / temperature;
       s = s - expand_dims(max(s, 1), 1);
       t = t - expand_dims(max(t, 1), 1);
       auto log_q = s - expand_dims(log(sum(exp(s), 1)), 1);
       auto log_p = t - expand_dims(log(sum(exp(t), 1)), 1);
       auto divergence = sum(where(mask, exp(log_p) * (log_p - log_q), 0.0), 1);
       store(loss + r, divergence * temperature * temperature, r < rows);
     })

TWIN(dropout_bias_backward,
     (Ptr dy, Ptr keep, Ptr dx, Ptr dbias, Index rows, Index columns, Index rows_each, Scalar scale,
      int BLOCK_M, int BLOCK_N),
     {
       auto c = program_id(0) * BLOCK_N + arange(0, BLOCK_N);
       auto first = program_id(1) * rows_each;
       auto last = minimum(first + rows_each, rows);
       Var total = zeros({BLOCK_M, BLOCK_N}, f32);
       for (Value start : range(first, last, BLOCK_M)) {
         auto r = expand_dims(start + arange(0, BLOCK_M), 1);
         auto mask = (r < last) & expand_dims(c < columns, 0);
         auto o = r * columns + expand_dims(c, 0);
         auto kept = load(keep + o, mask, 0) != 0;
         auto g = where(kept, cast(load(dy + o, mask, 0.0), f32) * scale, 0.0);
         store(dx + o, g, mask);
         total += g;
       }
       atomic_add(dbias + c, sum(total, 0), c < columns, MemoryOrder::relaxed);
     })

TWIN(adafactor_step,
     (Ptr weight, Ptr grad, Ptr momentum, Ptr row_moment, Ptr column_moment, Index rows,
      Index columns, Scalar rate, Scalar beta, Scalar decay, int BLOCK_M, int BLOCK_N),
     {
       auto across = cdiv(columns, BLOCK_N);
       auto r = expand_dims(program_id(0) / across * BLOCK_M + arange(0, BLOCK_M), 1);
       auto c = expand_dims(program_id(0) % across * BLOCK_N + arange(0, BLOCK_N), 0);
       auto mask = (r < rows) & (c < columns);
       auto o = r * columns + c;
       auto moment =
           load(row_moment + r, r < rows, 1.0) * load(column_moment + c, c < columns, 1.0);
       auto update = cast(load(grad + o, mask), f32) * rsqrt(moment + 1e-30);
       auto clipped = clamp(update, -1.0, 1.0);
       auto m = beta * cast(load(momentum + o, mask), f32) + (1 - beta) * clipped;
       auto w = load(weight + o, mask);
       store(momentum + o, m, mask);
       store(weight + o, w - rate * (m + decay * w), mask);
     })

TWIN(focal_loss,
     (Ptr logits, Ptr labels, Ptr loss, Ptr gradient, Index n, Index classes, Scalar alpha,
      Scalar gamma, int BLOCK),
     {
       for (Value start : range(program_id(0) * BLOCK, n, num_programs(0) * BLOCK)) {
         auto o = start + arange(0, BLOCK);
         auto mask = o < n;
         auto v = cast(load(logits + o, mask), f32);
         auto positive = load(labels + o / classes, mask) == o % classes;
         auto z = where(positive, v, -v);
         auto p = sigmoid(z);
         auto softplus = log(1 + exp(-abs(z)));
         auto log_p = minimum(z, 0.0) - softplus;
         auto log_q = minimum(-z, 0.0) - softplus;
         auto factor = where(positive, alpha, 1 - alpha) * exp(gamma * log_q);
         auto slope = factor * (gamma * p * log_p - (1 - p));
         store(loss + o, -factor * log_p, mask);
         store(gradient + o, where(positive, slope, -slope), mask);
       }
     })

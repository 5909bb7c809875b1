// A row has the same bits in any batch, at any offset and with any alignment.
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

/// Gives a tensor with one row for each of `x`'s. The weight is a row too.
using Operator = Tensor (*)(const Tensor& x, const Tensor& grad, const Tensor& weight);

KILN_FORMULA(chain, Value x, Value weight) {
  const Value y = x * 0.3 + weight;
  return exp(y - logsumexp(y)) / sqrt(variance(y * x) + 1);
}

using Named = std::pair<std::string, Operator>;

const std::vector<Named>& operators() {
  using In = const Tensor&;
  static const std::vector<Named> all{
      {"sum", [](In x, In, In) { return ops::formulas::sum.dtype(f32)(x); }},
      {"chain", [](In x, In, In weight) { return chain(x, weight); }},
      {"layer_norm backward",
       [](In x, In grad, In weight) {
         return ops::layer_norm_backward(grad, x, {.weight = weight, .bias = weight}).x;
       }},
      {"softmax", [](In x, In, In) { return ops::softmax(x); }},
      {"softmax backward", [](In x, In grad, In) { return ops::softmax_backward(grad, x); }},
      {"rms_norm", [](In x, In, In weight) { return ops::rms_norm(x, {.weight = weight}); }},
      {"chain backward",
       [](In x, In grad, In weight) { return chain.backward(grad, x, weight)[0]; }},
      {"cross_entropy", [](In x, In, In) {
         return ops::cross_entropy(x, Tensor::full({x.size(0)}, 2, i64, x.device()), -100,
                                   ops::Reduction::none);
       }}};
  return all;
}

/// A copy that starts `offset` elements into its memory, with `gap` more between its lines.
Tensor placed(const Tensor& x, std::int64_t offset, std::int64_t gap, bool is_transposed) {
  const Tensor lines = is_transposed ? x.transpose(0, 1) : x;
  const std::int64_t count = lines.size(0) * (lines.size(1) + gap);
  const Tensor copy = Tensor::full({offset + count}, NAN, x.dtype())
                          .slice(0, offset, offset + count)
                          .reshape({lines.size(0), -1})
                          .slice(1, 0, lines.size(1));
  copy.copy_from(lines);
  return is_transposed ? copy.transpose(0, 1) : copy;
}

/// Each case takes `count` operators, and the next case goes on from there.
void check_rows(const std::vector<std::tuple<DType, int, int>>& cases, bool is_transposed,
                std::size_t count) {
  for (std::size_t turn = 0; const auto& [dtype, rows, length] : cases) {
    const Tensor x = random_normal({rows, length}, dtype, 1);
    const Tensor grad = random_normal({rows, length}, dtype, 2);
    const Tensor weight = random_normal({1, length}, dtype, 3);
    for (std::size_t i = 0; i < std::min(count, operators().size()); ++i) {
      const auto& [name, run] = operators()[turn++ % operators().size()];
      INFO(name, " of ", rows, " x ", length, " ", dtype);
      const auto of = [&](int first, int end, int offset, int gap) {
        const auto part = [&](const Tensor& all) {
          return placed(all.slice(0, first, end), offset, gap, is_transposed);
        };
        return run(part(x), part(grad), placed(weight, offset, 0, false).reshape({length}));
      };
      const Tensor all = of(0, rows, 0, 0);
      CHECK(bits_of(of(1, 2, 0, 8)) == bits_of(all.slice(0, 1, 2)));
      CHECK(bits_of(of(1, 3, 3, 1)) == bits_of(all.slice(0, 1, 3)));
    }
  }
}

COMPILED_TEST("a contiguous row has the same bits in any batch") {
  check_rows({{f32, 9, 197}, {f32, 3, 1280}, {bf16, 3, 2051}, {f32, 3, 20'001}}, false,
             default_device().is_gpu() ? 8 : 2);
}

COMPILED_TEST("so has a column") {
  check_rows({{f32, 70, 21}, {f32, 40, 1500}}, true, default_device().is_gpu() ? 8 : 2);
}

KILN_FORMULA(with_scaled_weight, Value x, Value weight) {
  const Value y = x + weight * 0.3;
  return y - mean(y);
}

COMPILED_TEST("in a batch of one, a weight does not pass for a row") {
  const Tensor x = random_normal({9, 1000}, f32, 1);
  const Tensor weights = random_normal({1, 2000}, f32, 2, 0.1);
  const auto check = [&](const char* name, const std::function<Tensor(const Tensor&)>& run) {
    INFO(std::string(name));
    CHECK(bits_of(run(x.slice(0, 4, 5))) == bits_of(run(x).slice(0, 4, 5)));
  };
  check("a product that could be fused",
        [&](const Tensor& rows) { return with_scaled_weight(rows, weights.slice(1, 0, 1000)); });
  check("a strided weight", [&](const Tensor& rows) {
    return ops::masked_softmax(rows, weights.slice(1, 0, 2000, 2));
  });
  check("a narrow weight", [&](const Tensor& rows) {
    return ops::js_divergence(rows, random_normal({1, 1000}, bf16, 3));
  });
}

GPU_TEST("so have long rows in large batches") {
  check_rows({{bf16, 2048, 4099}, {bf16, 300, 16'384}, {f16, 140, 128'256}, {f32, 3, 300'001}},
             false, 8);
}

GPU_TEST("with the setting, so has a row of a product") {
  const ScopedSettings invariant([](Settings& changed) { changed.batch_invariant = true; });
  for (const DType dtype : {bf16, f32}) {
    const Tensor x = random_normal({300, 4096}, dtype, 1);
    const Tensor weight = random_normal({1024, 4096}, dtype, 2);
    const Tensor all = ops::linear.dtype(f32)(x, weight);
    for (const int rows : {1, 40}) {
      const Tensor part = placed(x.slice(0, 5, 5 + rows), rows % 2, 0, false);
      CHECK(bits_of(ops::linear.dtype(f32)(part, weight)) == bits_of(all.slice(0, 5, 5 + rows)));
    }
  }
}

}  // namespace
}  // namespace kiln::test

// A mixture-of-experts router: takes the softmax of each token's logits, picks its K likeliest
// experts, and scales their probabilities to add up to 1.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <vector>

using namespace kiln;

KILN_KERNEL(router, Ptr logits, Ptr weights, Ptr choices, Index num_experts, int K,
            int BLOCK_SIZE) {
  auto token = program_id(0);
  auto experts = arange(0, BLOCK_SIZE);
  // Padding gets probability 0, and loses any tie because it comes last.
  auto v = load(logits + token * num_experts + experts, experts < num_experts, -INFINITY);
  auto powers = exp(cast(v, f32) - max(v));
  auto probabilities = powers / sum(powers);
  // A tile's extent is a power of two, so take that many and mask off the rest.
  const int padded_k = next_power_of_2(K);
  auto ranks = arange(0, padded_k);
  auto kept = ranks < K;
  auto best = topk(probabilities, padded_k);
  store(weights + token * K + ranks, best / sum(best, 0, kept), kept);
  store(choices + token * K + ranks, argtopk(probabilities, padded_k), kept);
}

KILN_CASE(router, testing::Case& c) {
  const auto tokens = c.size("tokens", 0, 8192), experts = c.size("experts", 8, 256);
  const int k = c.choose("k", {2, 6, 8});
  const Tensor logits = c.input("logits", {tokens, experts});
  const Tensor weights = c.output("weights", {tokens, k}, f32);
  const Tensor choices = c.output("choices", {tokens, k}, i32);
  router[tokens].num_warps(1)(logits, weights, choices, experts, k, next_power_of_2(experts));
}

int main() {
  const int tokens = 67, experts = 61, k = 6;
  std::vector<double> values(tokens * experts);
  for (int i = 0; i < tokens * experts; ++i) values[i] = 4 * std::sin(i * i);
  Tensor logits = Tensor::from(values, bf16).reshape({tokens, experts});
  Tensor weights = Tensor::empty({tokens, k}, f32), choices = Tensor::empty({tokens, k}, i32);
  // A row is short, and one warp can sort it by shuffles alone.
  router[tokens].num_warps(1)(logits, weights, choices, experts, k, next_power_of_2(experts));

  values = logits.to_vector<double>();  // as rounded to bf16, which makes ties
  std::vector<double> want_weights, want_choices;
  for (int t = 0; t < tokens; ++t) {
    const double* row = &values[t * experts];
    std::vector<int> order(experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order,
                      [&](int a, int b) { return row[a] == row[b] ? a < b : row[a] > row[b]; });
    order.resize(k);
    double total = 0;  // the softmax's own denominator cancels
    for (int e : order) total += std::exp(row[e]);
    for (int e : order) {
      want_weights.push_back(std::exp(row[e]) / total);
      want_choices.push_back(e);
    }
  }

  testing::assert_close(choices, want_choices);
  testing::assert_close(weights, want_weights);
  std::printf("router: the top %d of %d experts match for %d tokens\n", k, experts, tokens);
}

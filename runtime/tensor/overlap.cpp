#include "runtime/tensor/overlap.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <numeric>

namespace kiln {
namespace {

using std::int64_t;

/// Any multiple of `step` from 0 to `limit` times.
struct Term {
  int64_t step;
  int64_t limit;
};

/// Whether one multiple of each term can add up to `target`. The largest steps come first.
bool can_reach(std::span<const Term> terms, int64_t target, int& budget) {
  if (terms.empty()) return target == 0;
  int64_t reach = 0;
  int64_t divisor = terms[0].step;
  for (const Term& term : terms.subspan(1)) {
    reach += term.step * term.limit;
    if (term.limit != 0) divisor = std::gcd(divisor, term.step);
  }
  if (target < 0 || target % divisor != 0) return false;
  const auto [step, limit] = terms[0];
  for (int64_t count = std::min(limit, target / step); count >= 0 && target - count * step <= reach;
       --count) {
    --budget;
    if (budget < 0 || can_reach(terms.subspan(1), target - count * step, budget)) return true;
  }
  return false;
}

}  // namespace

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  const auto start = [](const Tensor& tensor) {
    return reinterpret_cast<std::intptr_t>(tensor.data());
  };
  const auto end = [&](const Tensor& tensor) {
    return start(tensor) + static_cast<int64_t>(tensor.span_bytes());
  };
  if (start(a) >= end(b) || start(b) >= end(a)) return false;

  // Counting a's bytes up from its start and b's down from its end, they meet if the two distances
  // add up to the one between those ends. Equal sizes are counted in elements.
  const bool whole = a.dtype().size() == b.dtype().size();
  const int64_t unit = whole ? a.dtype().size() : 1;
  boost::container::small_vector<Term, 8> terms{
      {1, whole ? 0 : a.dtype().size() + b.dtype().size() - 2}};
  for (const Tensor* tensor : {&a, &b}) {
    for (int dim = 0; dim < tensor->rank(); ++dim) {
      const Term term{tensor->strides()[dim] * tensor->dtype().size() / unit,
                      tensor->shape()[dim] - 1};
      if (term.step == 0 || term.limit == 0) continue;
      const auto place =
          std::ranges::find_if(terms, [&](const Term& other) { return other.step <= term.step; });
      if (place->step == term.step) {
        place->limit += term.limit;
      } else {
        terms.insert(place, term);
      }
    }
  }
  int budget = 1'000'000;
  return can_reach({terms.data(), terms.size()}, (end(b) - start(a)) / unit - 1, budget);
}

bool may_overlap_itself(const Tensor& tensor) {
  boost::container::small_vector<Term, 8> terms;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.shape()[dim] > 1) terms.push_back({tensor.strides()[dim], tensor.shape()[dim] - 1});
  }
  std::ranges::sort(terms, {}, &Term::step);
  int64_t span = 1;
  for (const auto [step, limit] : terms) {
    if (step < span) return tensor.numel() != 0;
    span += limit * step;
  }
  return false;
}

}  // namespace kiln

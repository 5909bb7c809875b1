// The dtype of a float that is made from integers.
#include <kiln/testing.h>
#include <kiln/trace.h>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

KILN_KERNEL(from_integers, Ptr x, Ptr y, Index n) {
  const Value one = load(x);
  Var harmonic = 0.0 * n;
  for (const Value i : range(1, n + 1)) harmonic += 1.0 / i;
  const std::array results{one * (1.0 / n),
                           one / sqrt(n),
                           pow(n, 0.5) * one,
                           where(n > 0, 0.1, n) * one,
                           sum(arange(0, 2) * 0.1) * one,
                           floor_mod(n, 0.7) * one,
                           Value(harmonic)};
  for (int i = 0; i < std::ssize(results); ++i) store(y + i, results[i]);
}

DEVICE_TEST("beside an f64 tensor, no float is made in f32") {
  const Tensor y = Tensor::empty({7}, f64);
  from_integers[1](Tensor::full({}, 1, f64), y, 3);
  testing::assert_close(
      y,
      {1.0 / 3, 1 / std::sqrt(3.0), std::sqrt(3.0), 0.1, 0.1, std::fmod(3, 0.7), 1 + 0.5 + 1.0 / 3},
      {{3, 0}});
  CHECK(Values(y)[0] == 1.0 / 3);
  CHECK(from_integers.trace(std::vector<Binding>{f32, f32, {}}).to_string().find("f64[") ==
        std::string::npos);
}

KILN_ELEMENTWISE(averaged, Value x, Value count, Index n) { return x * (1.0 / n) + 1.0 / count; }

DEVICE_TEST("a formula makes its floats in the dtype that it computes in") {
  const Tensor three = Tensor::from({3}, i32);
  CHECK(Values(averaged(Tensor::from({1}, f64), three, 3)) == Values{2.0 / 3});
  CHECK(Values(averaged(Tensor::from({1}, f32), three, 3)) == Values{2.0F / 3});
  testing::assert_close(ops::exp.dtype(f64)(three), {std::exp(3.0)}, {{2, 0}});
}

KILN_KERNEL(in_f32, Ptr x, Ptr y, Index n, bool NEEDS_F32) {
  const Value scale = 1.0 / n;
  require((cast(load(x), f16) * scale).dtype() == f32, "it is at least an f32");
  Var total = cast(load(x), f32) * scale;
  total += scale;
  store(y, NEEDS_F32 ? bitcast(bitcast(scale, i32), f32) + total : Value(total));
}

DEVICE_TEST("a kernel that computes in f32 beside an f64 tensor keeps its types") {
  const Tensor y = Tensor::empty({1}, f64);
  in_f32[1](Tensor::full({}, 1, f64), y, 3, false);
  CHECK(Values(y) == Values{2.0F / 3});
  in_f32[1](Tensor::full({}, 1, f64), y, 3, true);
  CHECK(Values(y) == Values{1});
}

}  // namespace
}  // namespace kiln::test

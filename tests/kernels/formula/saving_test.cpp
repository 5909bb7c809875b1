// A forward that saves its rows' reductions, and a backward that reuses them.
#include "runtime/devices/meta/meta_backend.h"
#include "tests/support/products.h"

namespace kiln::test {
namespace {

KILN_FORMULA(entropy_and_spread, Value x, Scalar scale) {
  const Value log_p = x * scale - logsumexp(x * scale);
  return sum(exp(log_p) * log_p) * 0.3 + (variance(x) + 1e-3);
}

template <class... Rest>
void check_saving(const FormulaCall<1>& call, const Tensor& x, const Rest&... rest) {
  std::optional<Tensor> saved;
  const Tensor y = call.saving(saved)(x, rest...);
  REQUIRE(saved.has_value());
  CHECK(bits_of(y) == bits_of(call(x, rest...)));

  const Tensor grad = random_normal(y.shape(), y.dtype(), 5);
  const std::vector<Tensor> want = call.backward(grad, x, rest...);
  for (std::size_t i = 0; const Tensor& got : call.saving(saved).backward(grad, x, rest...))
    check_close(got, want[i++], x.dtype() == bf16 ? 1e-2 : 1e-4);

  // So it was the saved values that gave that result.
  saved->fill(nan);
  CHECK(std::isnan(Values(call.saving(saved).only("x").backward(grad, x, rest...)[0])[0]));
}

KILN_FORMULA(spread_out, Value x) { return x / sqrt(sum(x * x) + 2); }

COMPILED_TEST("with a frozen cache that lacks the variant which saves, nothing is saved") {
  const Tensor x = random_normal({3, 256}, f32, 1);
  const Tensor want = spread_out(x);
  const ScopedSettings frozen([](Settings& changed) { changed.frozen = true; });
  std::optional<Tensor> saved;
  CHECK(bits_of(spread_out.saving(saved)(x)) == bits_of(want));
  CHECK_FALSE(saved.has_value());
}

DEVICE_TEST("a mask stands in for the input of a piecewise formula") {
  const Tensor x = Tensor::from({-1, 0, 1, 5, 6, 7, nan, 3}, f16);
  const Tensor grad = Tensor::from({1, 2, 3, 4, 5, 6, 7, 8}, f16);
  for (const auto [group, specialise] : {std::pair{1, true}, {8, true}, {1, false}, {8, false}}) {
    const ScopedSettings chosen([&](Settings& changed) { changed.specialise = specialise; });
    const std::vector<Tensor> results =
        find_formula("relu6.masked").call(std::array<Argument, 2>{x, group});
    CHECK(Values(results[0]) == Values{0, 0, 1, 5, 6, 6, nan, 3});
    CHECK(results[1].numel() == 8 / group);
    const std::array<Argument, 4> arguments{grad, results[1], f16, group};
    CHECK(Values(find_formula("relu6.backward.masked").call(arguments)[0]) ==
          Values{0, 0, 3, 4, 0, 0, 7, 8});
  }
  CHECK_ERROR(find_formula("silu.masked").call(std::array<Argument, 2>{x, 1}), "no mask can");
}

DEVICE_TEST("a backward reuses what its forward saves") {
  const Tensor x = random_normal({3, 300}, f32, 1);
  check_saving(ops::formulas::softmax, x.to(bf16));
  check_saving(entropy_and_spread.over(0), x.transpose(0, 1).clone(), 0.7);
  // Its runs are strands.
  const Tensor weight = random_normal({2, 3, 1}, f32, 2);
  check_saving(ops::formulas::layer_norm.over(2, 3), random_normal({2, 2, 3, 260}, f32, 3), weight,
               weight);
}

TEST_CASE("a forward saves nothing that spares its backward no pass") {
  const auto saved_by = [](const FormulaCall<1>& call, std::int64_t length) {
    std::optional<Tensor> saved = Tensor::empty({1}, f32, Device::meta());
    call.saving(saved)(Tensor::empty({5, length}, bf16, Device::meta()));
    return saved ? saved->shape() : Shape{};
  };
  CHECK(saved_by(ops::formulas::softmax, 1000) == Shape{2, 5});
  CHECK(saved_by(ops::formulas::logsumexp, 1000) == Shape{2, 5});
  CHECK(saved_by(ops::formulas::variance, 1000) == Shape{1, 5});
  CHECK(saved_by(ops::formulas::softmax, 10) == Shape{});
  CHECK(saved_by(ops::formulas::sum, 1000) == Shape{});
  CHECK(saved_by(ops::formulas::rms_norm, 1000) == Shape{});
  CHECK(saved_by(ops::relu, 1000) == Shape{});
}

TEST_CASE("a backward refuses what another call saved") {
  std::optional<Tensor> saved;
  const auto call = ops::formulas::softmax.saving(saved);
  const Tensor x = Tensor::empty({5, 1000}, f32, Device::meta());
  call(x.slice(0, 0, 4));
  CHECK_ERROR(call.backward(x, x), "softmax", "not what a forward with these arguments saves");
}

TEST_CASE("the kernels that save and reuse can be found by name, to be warmed") {
  const auto launches = rehearse([] {
    std::optional<Tensor> saved;
    const Tensor x = Tensor::empty({5, 1000}, f32, Device::meta());
    ops::formulas::softmax.saving(saved).backward(ops::formulas::softmax.saving(saved)(x), x);
  });
  REQUIRE(launches.size() == 2);
  for (const Rehearsed& launch : launches) {
    CHECK(launch.kernel.ends_with(".saved.rows"));
    CHECK(find_kernel(launch.kernel).emit(launch.variant, Stage::trace).find("store") !=
          std::string::npos);
  }
}

}  // namespace
}  // namespace kiln::test

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

KILN_ELEMENTWISE(affine, Value x, Value y, Scalar gain) { return gain * x + y; }
KILN_DEFAULTS(affine, 2.0);
KILN_ELEMENTWISE_N(2, scaled_and_sign, Value x, bool flips) { return {flips ? -x : x * 3, x < 0}; }
KILN_ELEMENTWISE(rounded_midway, Value x) { return round_to(x * 1.001, storage_dtype(x)) - x; }
KILN_ELEMENTWISE(rounded_inside, Value x) { return rounded_midway(x * 2); }
KILN_ELEMENTWISE(unrounded, Value x) { return x * 1.001 - x; }
KILN_ELEMENTWISE(not_elementwise, Value x) { return x + program_id(0); }
KILN_ELEMENTWISE(too_many_results, Value x) { return {x, x}; }

KILN_KERNEL(uses_formulas, Ptr x) {
  auto pointers = x + arange(0, 2);
  const auto [scaled, negative] = scaled_and_sign(load(pointers), false);
  store(pointers, affine(ops::relu(scaled), negative));
}

DEVICE_TEST(
    "a formula has defaults, constants and several outputs, and can be called in a kernel") {
  const Tensor x = Tensor::from({-1, 2}, bf16);
  CHECK(Values(affine(x, x)) == Values{-3, 6});
  CHECK(Values(affine(x, x, 0.5)) == Values{-1.5, 3});
  const auto [scaled, negative] = scaled_and_sign(x, true);
  CHECK(Values(scaled) == Values{1, -2});
  CHECK(negative.dtype() == boolean);
  CHECK(Values(negative) == Values{1, 0});
  uses_formulas[1](x);
  CHECK(Values(x) == Values{1, 12});
}

DEVICE_TEST("the output's dtype is the inputs' promoted, or the one chosen") {
  const auto of = [](DType dtype) { return Tensor::from({3}, dtype); };
  CHECK(affine(of(bf16), of(bf16)).dtype() == bf16);
  CHECK(affine(of(bf16), of(f16)).dtype() == f32);
  CHECK(affine(of(i8), of(f16)).dtype() == f16);
  CHECK(affine(of(i32), of(i32)).dtype() == f32);
  CHECK(affine(of(f8e4m3), of(f64)).dtype() == f64);
  const Tensor wide = affine.dtype(f32)(of(bf16), of(bf16), 1 + 0x1p-12);
  CHECK(wide.dtype() == f32);
  CHECK(Values(wide) == Values{6 + 3 * 0x1p-12});
  const std::vector<Tensor> grads = affine.backward(of(f32), of(bf16), of(f16));
  CHECK(grads[0].dtype() == bf16);
  CHECK(grads[1].dtype() == f16);
}

DEVICE_TEST("a formula rounds only at the store, unless it asks") {
  const Tensor x = Tensor::from({1}, bf16);
  CHECK(Values(unrounded(x))[0] == doctest::Approx(0.001).epsilon(1e-5));
  CHECK(Values(rounded_midway(x)) == Values{0});
  CHECK(Values(rounded_inside(x)) == Values{0});
  CHECK(Values(rounded_midway.backward(x, x)[0]) == Values(unrounded.backward(x, x)[0]));
}

DEVICE_TEST("outputs keep a dense input's layout") {
  const Tensor channels_last = random_normal({2, 5, 4, 3}, f32, 1).permute({0, 3, 1, 2});
  const Tensor bias = random_normal({3, 1, 1}, f32, 2);
  CHECK(affine(bias, channels_last).strides() == channels_last.strides());
  CHECK(affine.backward(channels_last.clone(), channels_last, bias)[0].strides() ==
        channels_last.strides());
  CHECK(ops::relu(channels_last.slice(0, 0, 2).slice(3, 1, 3)).strides() == Strides{30, 1, 6, 3});
  CHECK(ops::relu(bias.broadcast_to({2, 3, 4, 5})).is_contiguous());
}

COMPILED_TEST("dense tensors take one kernel, and sizes make few variants") {
  const ScopedSettings no_disk([](Settings& changed) { changed.disk_cache = false; });
  const auto compiles = [](const std::function<void()>& work) {
    const std::uint64_t before = stats().compiles;
    work();
    return stats().compiles - before;
  };
  CHECK(compiles([] {
          for (const int n : {1, 3, 16, 17, 4096}) {
            const Tensor x = Tensor::zeros({n, 6}, f8e5m2);
            affine.into(x)(x, x);
            affine.dtype(f8e5m2)(x.transpose(0, 1), x.transpose(0, 1));
            const Tensor shifted = x.reshape({-1}).slice(0, 1, 6 * n);
            affine.into(shifted)(shifted, shifted);
          }
        }) == 1);
  CHECK(compiles([] {
          for (const int rows : {2, 3, 16, 100}) {
            for (const int width : {2, 7, 8, 16, 100, 4099, 4096})
              affine(Tensor::zeros({rows, width}, u16), Tensor::zeros({width}, u16));
          }
        }) == 3);
}

DEVICE_TEST("in place on every second column leaves the others") {
  const Tensor x = Tensor::from({1, 2, 3, 4, 5, 6, 7, 8}, f32).reshape({2, 4});
  const Tensor even = x.slice(1, 0, 4, 2);
  affine.into(even)(even, x.slice(1, 1, 4, 2));
  CHECK(Values(x) == Values{4, 2, 10, 4, 16, 6, 22, 8});
  const Tensor right = x.slice(1, 2, 4);
  affine.into(right)(x.slice(1, 0, 2), right, 1);
  CHECK(Values(x) == Values{4, 2, 14, 6, 16, 6, 38, 14});
}

DEVICE_TEST("an output that overlaps in part is refused, and nothing is written") {
  const Tensor x = Tensor::from({1, 2, 3, 4}, f32);
  const Tensor square = x.reshape({2, 2});
  CHECK_ERROR(ops::relu.into(x.slice(0, 1, 4))(x.slice(0, 0, 3)), "relu", "overlaps 'x' in part");
  CHECK_ERROR(ops::relu.into(square)(square.transpose(0, 1)), "overlaps 'x'");
  CHECK_ERROR(affine.into(square)(square, x.slice(0, 0, 2)), "overlaps 'y'");
  CHECK_ERROR(ops::relu.into(Tensor::borrow(x.data(), {4}, f16, x.device()))(x), "overlaps 'x'");
  CHECK_ERROR(ops::relu.into(x.slice(0, 0, 1).broadcast_to({4}))(x.clone()),
              "its elements overlap");
  CHECK_ERROR(affine.into(x, x).backward(x, x, x),
              "the gradient of 'y' overlaps the gradient of 'x'");
  CHECK(Values(x) == Values{1, 2, 3, 4});
}

DEVICE_TEST("a backward writes only what is asked for, and over its inputs") {
  const Tensor grad = Tensor::from({1, -1}, f32);
  const Tensor a = Tensor::from({2, -3}, f32);
  const Tensor b = Tensor::from({5, 7}, f32);
  const std::vector<Tensor> one = ops::relu_mul.only("up").backward(grad, a, b);
  REQUIRE(one.size() == 1);
  CHECK(Values(one[0]) == Values{2, -0.0});
  ops::relu_mul.into(a, b).backward(grad, a, b);
  CHECK(Values(a) == Values{5, 0});
  CHECK(Values(b) == Values{2, -0.0});
}

DEVICE_TEST("a forward allocates its output and nothing else") {
  struct Counting : Allocator {
    void* allocate(std::size_t bytes, const Stream& stream) override {
      total += bytes;
      return inner->allocate(bytes, stream);
    }
    void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
      inner->deallocate(data, bytes, stream);
    }
    std::shared_ptr<Allocator> inner = allocator(default_device());
    std::size_t total = 0;
  };
  const Tensor x = random_normal({30, 40}, bf16, 1).transpose(0, 1);
  const Tensor bias = random_normal({30}, f32, 2);
  const auto counting = std::make_shared<Counting>();
  set_allocator(default_device(), counting);
  affine(x, bias);
  set_allocator(default_device(), nullptr);
  CHECK(counting->total == 30 * 40 * sizeof(float));
}

DEVICE_TEST("a wrong call names the formula and the argument") {
  const Tensor x = Tensor::zeros({2, 3}, f32);
  CHECK_ERROR(affine(x, Tensor::zeros({3, 2}, f32)), "affine", "'y'", "[3, 2]", "[2, 3]");
  const Device other = default_device() == Device::cpu() ? Device::interpreter() : Device::cpu();
  CHECK_ERROR(affine(x, x.to(other)), "'y' is on " + other.to_string(),
              default_device().to_string());
  CHECK_ERROR(affine(x), "affine(Value x, Value y, Scalar gain) takes 2 to 3 arguments, not 1");
  CHECK_ERROR(affine(x, f32), "'y' takes a tensor");
  CHECK_ERROR(affine(x, nullptr), "'y'", "cannot be absent");
  CHECK_ERROR(affine(x, x, x), "'gain' takes a number");
  CHECK_ERROR(affine.into(Tensor::zeros({6}, f32))(x, x), "[2, 3]", "[6]");
  CHECK_ERROR(affine.into(x, x)(x, x), "1 results, but 2 tensors");
  CHECK_ERROR(affine.only("x")(x, x), "only()", "backward");
  CHECK_ERROR(affine.only("gain").backward(x, x, x), "no tensor parameter 'gain'");
  CHECK_ERROR(affine.backward(Tensor::zeros({4, 2, 3}, f32), x, x), "'grad'", "[4, 2, 3]",
              "the output's [2, 3]");
  CHECK_ERROR(not_elementwise(x), "call_test.cpp:", "cannot use program_id");
  CHECK_ERROR(too_many_results(x), "returns 2 values, but must return 1");
  CHECK_ERROR(find_formula("uses_formulas"), "block-style");
  CHECK(&find_formula("affine.backward") == &affine.derivative());
}

DEVICE_TEST("a graph keeps a formula's views and partial sums alive") {
  const Tensor x = Tensor::full({40, 9}, 1, f32);
  std::optional<Tensor> shifted;
  std::optional<Tensor> grad_bias;
  const Graph graph = Graph::capture([&] {
    shifted = ops::relu_(Tensor::full({9}, 3, f32).slice(0, 1, 9));
    grad_bias = affine.backward(x, x, Tensor::zeros({9}, f32))[1];
  });
  x.fill(2);
  graph.replay();
  CHECK(Values(*shifted) == Values(8, 3));
  CHECK(Values(*grad_bias) == Values(9, 80));
}

}  // namespace
}  // namespace kiln::test

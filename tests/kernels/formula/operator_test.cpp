#include <kiln/operator.h>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

Tensor meta(const Shape& shape, DType dtype = f32) {
  return Tensor::empty(shape, dtype, Device::meta());
}

std::string subscripts_of(const Formula& formula, const Tensor& a, const Tensor& b) {
  return as_operator(formula).subscripts(std::array<Argument, 2>{a, b});
}

TEST_CASE("a call on the meta device gives layouts and errors, and compiles nothing") {
  const std::uint64_t compiles = stats().compiles;
  const Tensor x = meta({1 << 20, 1 << 20}, bf16).transpose(0, 1);
  const Tensor y = ops::bias_gelu(x, meta({1 << 20}));
  CHECK(y.strides() == x.strides());
  CHECK(y.dtype() == f32);
  CHECK(ops::bias_gelu.backward(y, x, meta({1 << 20}))[1].shape() == Shape{1 << 20});
  CHECK(stats().compiles == compiles);
  CHECK_ERROR(ops::bias_gelu(x, meta({3})), "'bias'", "[3]");
  CHECK_ERROR(meta({2}).to_vector<float>(), "meta device has no elements");
}

TEST_CASE("a formula's subscripts follow its broadcasting") {
  CHECK(subscripts_of(ops::silu_mul, meta({3, 1, 5}), meta({4, 1})) == "a.c,b.->abc");
  CHECK(subscripts_of(ops::prelu, meta({3, 4, 5}), meta({4})) == "abc,b->abc");
  CHECK(subscripts_of(ops::prelu, meta({}), meta({1})) == ",.->");
}

enum class Sparse : std::uint8_t { one = 1, nine = 9, far = 200 };

TEST_CASE("an enum parameter knows its names") {
  const std::vector<std::pair<std::int64_t, std::string>> names{{1, "one"}, {9, "nine"}};
  CHECK(detail::parameter_of<Sparse>().choices == names);
}

DEVICE_TEST("a factory makes the outputs and the workspaces") {
  struct Counting : TensorFactory {
    Counting() : TensorFactory(default_device()) {}
    Tensor make(const Shape& shape, const Strides& strides, DType dtype) override {
      return Tensor::borrow(pools.at(made++).data(), shape, strides, dtype, default_device());
    }
    std::vector<Tensor> pools;
    std::size_t made = 0;
  };
  const Tensor x = Tensor::full({4, 2}, 1, f32);
  const Tensor bias = Tensor::zeros({2}, f32);
  const std::vector pools{Tensor::zeros({8}, f32), Tensor::zeros({8}, f32)};
  Counting factory;
  factory.pools = pools;
  const Tensor gradient = ops::bias_relu.only("bias").backward(x, x, bias)[0];
  CHECK(factory.made == 2);
  CHECK(gradient.data() == pools[0].data());
  CHECK(Values(gradient) == Values{4, 4});
}

}  // namespace
}  // namespace kiln::test

// The library's corner cases, and the operators that are more than a formula.
#include <kiln/testing.h>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using testing::assert_close;

template <class... Arguments>
Values slopes(const Elementwise& formula, const Tensor& x, const Arguments&... arguments) {
  return formula.backward(Tensor::full(x.shape(), 1, x.dtype()), x, arguments...)[0];
}

DEVICE_TEST("relu of special values and of integers") {
  for (const DType dtype : float_dtypes) {
    CHECK(Values(ops::relu(Tensor::from({1, nan, inf, -2, -inf}, dtype))) ==
          Values{1, nan, inf, 0, 0});
  }
  for (const DType dtype : {i8, i16, i32, i64}) {
    const Tensor y = ops::relu(Tensor::from({-128, 0, 127}, dtype));
    CHECK(y.dtype() == dtype);
    CHECK(Values(y) == Values{0, 0, 127});
  }
  for (const DType dtype : {u8, u16, u32, u64}) {
    CHECK(bits_of(ops::relu(from_bits({UINT64_MAX, 0}, dtype))) ==
          bits_of(from_bits({UINT64_MAX, 0}, dtype)));
  }
}

DEVICE_TEST("every activation keeps a NaN") {
  const Tensor x = Tensor::from({nan}, bf16);
  for (const Elementwise* formula :
       {&ops::relu6, &ops::leaky_relu, &ops::squared_relu, &ops::hardtanh, &ops::hardsigmoid,
        &ops::hardswish, &ops::hardshrink, &ops::softshrink, &ops::logsigmoid, &ops::softplus,
        &ops::elu, &ops::selu, &ops::celu, &ops::mish, &ops::gelu, &ops::gelu_tanh}) {
    INFO(formula->name());
    CHECK(Values((*formula)(x)) == Values{nan});
  }
}

DEVICE_TEST("kinks, small results and slopes") {
  const Tensor x = Tensor::from({-1, -0.0, 0, 1}, f32);
  CHECK(slopes(ops::relu, x) == Values{0, 0, 0, 1});
  CHECK(slopes(ops::leaky_relu, x, 0.25) == Values{0.25, 0.25, 0.25, 1});
  CHECK(Values(ops::leaky_relu_(x.clone(), 0.25)) == Values{-0.25, -0.0, 0, 1});
  CHECK(Values(ops::leaky_relu_(Tensor::from({-7}, bf16))) == Values{-0.06982421875});
  CHECK(Values(ops::sigmoid(Tensor::from({-12, 0, 12}, f16))) == Values{103 * 0x1p-24, 0.5, 1});
  CHECK(Values(ops::silu(Tensor::from({-8}, bf16))) == Values{-0.002685546875});
}

DEVICE_TEST("large inputs do not overflow on the way") {
  CHECK(Values(ops::tanh(Tensor::from({95, -95, 0}, f32))) == Values{1, -1, 0});
  const Tensor x = Tensor::from({12, -14, 300}, f32);
  CHECK(Values(ops::gelu(x, ops::Approximate::tanh)) == Values{12, -0.0, 300});
  CHECK(slopes(ops::gelu, x, ops::Approximate::tanh) == Values{1, 0, 1});
  const Tensor wide = Tensor::from({95, -20}, f32);
  assert_close(ops::softplus(wide), {95, 2.0611536e-9}, {{3, 0}});
  assert_close(Tensor::from(slopes(ops::softplus, wide), f32), {1, 2.0611536e-9}, {{3, 0}});
  const Tensor huge = Tensor::from({0x1p127}, f32);
  CHECK(slopes(ops::silu_mul, huge, Tensor::from({4}, f32)) == Values{4});
}

DEVICE_TEST("an operator in place has a backward from its output") {
  const Tensor grad = random_normal({100}, f32, 1);
  const Tensor x = random_normal({100}, f32, 2);
  for (const ops::InPlace& in_place :
       {ops::relu_, ops::relu6_, ops::hardtanh_, ops::leaky_relu_, ops::exp_, ops::sigmoid_,
        ops::tanh_, ops::elu_, ops::selu_, ops::celu_}) {
    INFO(in_place.formula.name());
    const Tensor y = x.clone();
    CHECK(in_place(y).data() == y.data());
    CHECK_NOTHROW(assert_close(in_place.formula.backward_from_output(grad, y)[0],
                               in_place.formula.backward(grad, x)[0], {{8, 2e-6}}));
  }
  CHECK_ERROR(ops::leaky_relu.backward_from_output(grad, x, -0.5), "negative_slope is at least 0",
              "-0.5");
  CHECK(Values(ops::threshold.backward_from_output(grad, ops::threshold(x, 0.3, -1), 0.3, -1)[0]) ==
        Values(ops::threshold.backward(grad, x, 0.3, -1)[0]));
  CHECK_ERROR(ops::threshold.backward_from_output(grad, x, 0, 1), "value is at most threshold");
  CHECK_ERROR(ops::silu.backward_from_output(grad, x), "silu", "no backward from its output");
}

DEVICE_TEST("gate and up come from the halves or the columns of one tensor") {
  for (const DType dtype : {f16, f32}) {
    for (const int width : {1001, 1004, 1008}) {
      const Tensor x = random_normal({3, 2 * width}, dtype, 1);
      const Tensor grad = random_normal({3, width}, dtype, 2);
      for (const ops::Split split : {ops::Split::halves, ops::Split::interleaved}) {
        INFO(dtype, " ", width, " ", split);
        const bool halves = split == ops::Split::halves;
        const auto part = [&](const Tensor& whole, int which) {
          return (halves ? whole.slice(1, which * width, (which + 1) * width)
                         : whole.slice(1, which, 2 * width, 2))
              .clone();
        };
        CHECK(Values(ops::silu_and_mul(x, split)) == Values(ops::silu_mul(part(x, 0), part(x, 1))));
        const Tensor grad_x = ops::silu_and_mul.backward(grad, x, split);
        const std::vector<Tensor> want = ops::silu_mul.backward(grad, part(x, 0), part(x, 1));
        CHECK(Values(part(grad_x, 0)) == Values(want[0]));
        CHECK(Values(part(grad_x, 1)) == Values(want[1]));
      }
    }
  }
  CHECK(Values(ops::relu_and_mul(Tensor::from({2, -1, 3, 4}, bf16))) == Values{6, 0});
  CHECK_ERROR(ops::gelu_and_mul(Tensor::zeros({2, 3}, f32)), "even last dimension", "[2, 3]");
}

DEVICE_TEST("prelu has a weight for each channel") {
  const Tensor x = Tensor::from({-1, 2, -3, -4, -5, -6, 7, -8}, f32).reshape({2, 2, 2});
  const Tensor weight = Tensor::from({0.5, 2}, f32);
  CHECK(Values(ops::prelu(x, weight)) == Values{-0.5, 2, -6, -8, -2.5, -3, 7, -16});
  const std::vector<Tensor> grads = ops::prelu.backward(Tensor::full({2, 2, 2}, 1, f32), x, weight);
  CHECK(Values(grads[0]) == Values{0.5, 1, 2, 2, 0.5, 0.5, 1, 2});
  CHECK(Values(grads[1]) == Values{-12, -15});
  CHECK_ERROR(ops::prelu(x, Tensor::zeros({3}, f32)), "'weight'", "[3]", "dimension 1");
  CHECK_ERROR(ops::prelu(Tensor::zeros({2, 1}, f32), weight), "dimension 1");
}

DEVICE_TEST("scaled casts to and from fp8") {
  const Tensor scale = Tensor::full({}, 2, f32);
  const Tensor packed = ops::to_fp8(Tensor::from({896, 1000, -2e4, nan, 3}, f32), scale);
  CHECK(packed.dtype() == f8e4m3);
  CHECK(Values(packed) == Values{448, 448, -448, nan, 1.5});
  const Tensor back = ops::from_fp8(packed, scale);
  CHECK(back.dtype() == bf16);
  CHECK(Values(back) == Values{896, 896, -896, nan, 3});
  CHECK(Values(ops::to_fp8(Tensor::from({1000}, bf16), scale, f8e5m2)) == Values{512});
  CHECK(slopes(ops::to_fp8, Tensor::from({3.3}, f32), scale) == Values{0.5});
  CHECK_ERROR(ops::to_fp8(scale, scale, f16), "f8e4m3 or f8e5m2");
}

DEVICE_TEST("empty tensors launch nothing") {
  const std::uint64_t traces = stats().traces;
  for (const Shape& shape : {Shape{0, 128}, Shape{4, 0}}) {
    const Tensor empty = Tensor::empty(shape, bf16);
    CHECK(ops::mish(empty).shape() == shape);
    CHECK(ops::relu_mul.backward(empty, empty, empty)[1].shape() == shape);
  }
  CHECK(stats().traces == traces);
  CHECK(Values(ops::relu(Tensor::from({-1, 1}, f32))) == Values{0, 1});
}

DEVICE_TEST("arguments that PyTorch refuses are refused") {
  const Tensor x = Tensor::zeros({2}, f32);
  CHECK_ERROR(ops::softshrink(x, -1), "softshrink", "lambd must be at least 0");
  CHECK_ERROR(ops::celu(x, 0), "alpha must not be 0");
  CHECK_ERROR(ops::hardtanh(x, 1, -1), "min_val is above max_val");
  CHECK_ERROR(ops::threshold(x),
              "threshold(Value x, Scalar threshold, Scalar value) takes 3 arguments, not 1");
  CHECK_ERROR(ops::sigmoid_(Tensor::zeros({2}, i32)), "the output is f32", "i32");
}

}  // namespace
}  // namespace kiln::test

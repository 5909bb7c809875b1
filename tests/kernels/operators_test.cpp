#include <cstring>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

/// Fills new tensors with a pattern that is NaN in every float dtype, with a guard zone on each
/// side.
class PoisoningAllocator : public Allocator {
 public:
  void* allocate(std::size_t bytes, const Stream& stream) override {
    auto* block = static_cast<std::uint8_t*>(inner_->allocate(bytes + 2 * guard, stream));
    Tensor::borrow(block, {bytes + 2 * guard}, u8, stream.device()).fill(0xff);
    return block + guard;
  }

  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
    auto* block = static_cast<std::uint8_t*>(data) - guard;
    for (const std::uint8_t* zone : {block, block + guard + bytes}) {
      CHECK(Values(Tensor::borrow(zone, {guard}, u8, stream.device())) == Values(guard, 0xff));
    }
    inner_->deallocate(block, bytes + 2 * guard, stream);
  }

 private:
  static constexpr std::size_t guard = 64;
  std::shared_ptr<Allocator> inner_ = allocator(default_device());
};

struct Poisoned {
  Poisoned() { set_allocator(default_device(), std::make_shared<PoisoningAllocator>()); }
  ~Poisoned() { set_allocator(default_device(), nullptr); }
};

using Real = long double;

Real logistic(Real x) { return 1 / (1 + std::exp(-x)); }

struct Operator {
  const char* name;
  Tensor (*run)(const Tensor& a, const Tensor& b, const Tensor& c);
  Real (*reference)(Real a, Real b, Real c);
  /// In f32 and f64. A 16-bit result may be 0.6 ULP off.
  double ulps;
  /// Where terms cancel, the error is relative to their size.
  Real (*terms)(Real a, Real b, Real c) = nullptr;
};

#define OF_ABC(Type, expression)                                                  \
  []([[maybe_unused]] Type a, [[maybe_unused]] Type b, [[maybe_unused]] Type c) { \
    return expression;                                                            \
  }
#define OPERATOR(name, run, reference, ...) \
  Operator { name, OF_ABC(const Tensor&, run), OF_ABC(Real, Real(reference)), __VA_ARGS__ }

constexpr std::array operators{
    OPERATOR("silu_mul", ops::silu_mul(a, b), a* logistic(a) * b, 6),
    OPERATOR("relu", ops::relu(a), a > 0 ? a : 0, 0),
    OPERATOR("relu_backward", ops::relu_backward(a, b), b > 0 ? a : 0, 0),
    OPERATOR("leaky_relu_", ops::leaky_relu_(a.clone()), a > 0 ? a : a * 0.01L, 1.5),
    OPERATOR("sigmoid", ops::sigmoid(a), logistic(a), 4),
    OPERATOR("exp", ops::exp(a), std::exp(a), 2.5),
    OPERATOR("silu_mul_backward, up", ops::silu_mul_backward(c, a, b)[1], c * a * logistic(a), 6),
    OPERATOR("silu_mul_backward, gate", ops::silu_mul_backward(c, a, b)[0],
             c * b * (logistic(a) + a * logistic(a) * logistic(-a)), 8,
             OF_ABC(Real, c * b * logistic(a) * (1 + std::abs(a)))),
};

void check_operator(const Operator& op, const Shape& shape, DType dtype) {
  INFO(std::string(op.name), " of ", dtype, " ", shape);
  const Tensor a = random_normal(shape, dtype, 1);
  const Tensor b = random_normal(shape, dtype, 2);
  const Tensor c =
      op.terms != nullptr || shape.numel() < 100'000 ? random_normal(shape, dtype, 3) : b;
  const Tensor result = op.run(a, b, c);
  REQUIRE(result.shape() == shape);
  REQUIRE(result.dtype() == dtype);

  const Values got = result;
  const Values as = a, bs = b, cs = c;
  const double bound = dtype.bits() == 16 ? std::min(op.ulps, 0.6) : op.ulps;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const Real want = op.reference(as[i], bs[i], cs[i]);
    double error = ulp_error(got[i], want, dtype);
    if (op.terms != nullptr && error > bound) {
      const Real size = op.terms(as[i], bs[i], cs[i]);
      error = ulp_error(size + (got[i] - want), size, dtype);
    }
    if (error > bound) FAIL("element ", i, " is ", got[i], ", not ", want, ": ", error, " ULP");
  }
}

DEVICE_TEST("operators match their references at every kind of size") {
  const Poisoned poisoned;
  for (const Operator& op : operators) {
    for (const DType dtype : float_dtypes) {
      for (const int n :
           {0, 1, 7, 511, 512, 513, 1023, 1024, 1025, 2047, 2048, 2049, 4095, 4096, 4097, 10007}) {
        check_operator(op, {n}, dtype);
      }
    }
  }
}

DEVICE_TEST("silu_mul on matrices") {
  const Poisoned poisoned;
  for (const DType dtype : float_dtypes) {
    for (const Shape& shape : {Shape{128, 768}, Shape{1023, 777}})
      check_operator(operators[0], shape, dtype);
  }
  check_operator(operators[0], {4096, 2048}, bf16);
}

DEVICE_TEST("relu of special values and of integers") {
  for (const DType dtype : float_dtypes) {
    CHECK(Values(ops::relu(Tensor::from({1, nan, inf, -2, -inf}, dtype))) ==
          Values{1, nan, inf, 0, 0});
  }
  for (const DType dtype : {i8, i16, i32, i64}) {
    CHECK(Values(ops::relu(Tensor::from({-128, 0, 127}, dtype))) == Values{0, 0, 127});
  }
  for (const DType dtype : {u8, u16, u32, u64}) {
    CHECK(bits_of(ops::relu(from_bits({UINT64_MAX, 0}, dtype))) ==
          bits_of(from_bits({UINT64_MAX, 0}, dtype)));
  }
}

DEVICE_TEST("kinks, small results and slopes") {
  const Tensor x = Tensor::from({-1, -0.0, 0, 1}, f32);
  CHECK(Values(ops::relu_backward(Tensor::full({4}, 1, f32), ops::relu(x))) == Values{0, 0, 0, 1});
  CHECK(Values(ops::leaky_relu_(x.clone(), 0.25)) == Values{-0.25, -0.0, 0, 1});
  CHECK(Values(ops::leaky_relu_(Tensor::from({-7}, bf16))) == Values{-0.06982421875});
  CHECK(Values(ops::sigmoid(Tensor::from({-12, 0, 12}, f16))) == Values{103 * 0x1p-24, 0.5, 1});
  CHECK(Values(ops::silu_mul(Tensor::from({-8}, bf16), Tensor::from({1}, bf16))) ==
        Values{-0.002685546875});
}

DEVICE_TEST("empty tensors launch nothing") {
  const std::uint64_t traces = stats().traces;
  for (const Shape& shape : {Shape{0, 128}, Shape{4, 0}}) {
    const Tensor empty = Tensor::empty(shape, u16);
    CHECK(ops::relu_backward(empty, empty).shape() == shape);
    const Tensor floats = Tensor::empty(shape, bf16);
    CHECK(ops::silu_mul(floats, floats).shape() == shape);
    CHECK(ops::silu_mul_backward(floats, floats, floats)[1].shape() == shape);
  }
  CHECK(stats().traces == traces);
  CHECK(Values(ops::relu(Tensor::from({-1, 1}, f32))) == Values{0, 1});
}

DEVICE_TEST("wrappers check their tensors") {
  const Tensor x = Tensor::zeros({2, 3}, f32);
  CHECK_ERROR(ops::silu_mul(x, Tensor::zeros({3, 2}, f32)), "ops::silu_mul", "'up'", "[3, 2]",
              "[2, 3]");
  CHECK_ERROR(ops::silu_mul(x, Tensor::zeros({2, 3}, f16)), "'up' is f16", "'gate' is f32");
  CHECK_ERROR(ops::sigmoid(Tensor::zeros({1}, i32)), "'x' is i32", "f16, bf16, f32 or f64");
  CHECK_ERROR(ops::relu(Tensor::zeros({1}, f8e4m3)), "f8e4m3");
  CHECK_ERROR(ops::leaky_relu_(x.transpose(0, 1)), "contiguous", "[1, 3]");
  const Device other = default_device() == Device::cpu() ? Device::interpreter() : Device::cpu();
  CHECK_ERROR(ops::relu_backward(x, x.to(other)), "'y' is on " + other.to_string(),
              default_device().to_string());
}

}  // namespace
}  // namespace kiln::test

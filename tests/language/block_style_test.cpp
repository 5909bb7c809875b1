// The block-style examples, and the formulas that do the same, at every kind of size.
#include "examples/block_kernels.h"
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

/// Launches a kernel on the inputs and on new outputs, and returns output number `wanted`.
Tensor launch(const Kernel& kernel, const std::vector<Tensor>& inputs, int num_outputs = 1,
              int wanted = 0) {
  std::vector<Tensor> tensors = inputs;
  for (int i = 0; i < num_outputs; ++i) tensors.push_back(Tensor::empty_like(inputs[0]));
  std::vector<Argument> arguments(tensors.begin(), tensors.end());
  arguments.insert(arguments.end(), {inputs[0].numel(), 2048});
  kernel.launch(cdiv(inputs[0].numel(), 2048), arguments);
  return tensors[inputs.size() + wanted];
}

Tensor leaky_relu_in_place(const Tensor& x) {
  block::block_leaky_relu_[cdiv(x.numel(), 2048)](x, x.numel(), 0.01, 2048);
  return x;
}

constexpr std::array operators{
    OPERATOR("the formula silu_mul", ops::silu_mul(a, b), a* logistic(a) * b, 6),
    OPERATOR("silu_mul", launch(block::block_silu_mul, {a, b}), a* logistic(a) * b, 6),
    OPERATOR("relu", launch(block::block_relu, {a}), a > 0 ? a : 0, 0),
    OPERATOR("relu_backward", launch(block::block_relu_backward, {a, b}), b > 0 ? a : 0, 0),
    OPERATOR("leaky_relu_", leaky_relu_in_place(a.clone()), a > 0 ? a : a * 0.01L, 1.5),
    OPERATOR("sigmoid", launch(block::block_sigmoid, {a}), logistic(a), 4),
    OPERATOR("exp", launch(block::block_exp, {a}), std::exp(a), 2.5),
    OPERATOR("silu_mul_backward, up", launch(block::block_silu_mul_backward, {c, a, b}, 2, 1),
             c * a * logistic(a), 6),
    OPERATOR("the derived one, up", ops::silu_mul.backward(c, a, b)[1], c * a * logistic(a), 6),
    OPERATOR("silu_mul_backward, gate", launch(block::block_silu_mul_backward, {c, a, b}, 2),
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

DEVICE_TEST("a program for each row gives what the formula does on the halves") {
  const Tensor x = random_normal({5, 2 * 1001}, f16, 1);
  const Tensor y = Tensor::empty({5, 1001}, f16);
  block::block_silu_mul_rows[5](x, y, 1001, 1024);
  CHECK(Values(y) == Values(ops::silu_and_mul(x)));
}

}  // namespace
}  // namespace kiln::test

// Seeded random shapes, strides and broadcasts, against plain loops.
#include <numeric>
#include <random>
#include <set>

#include "runtime/tensor/overlap.h"
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

// On small integers all of this is exact in every dtype.
KILN_ELEMENTWISE(product_plus, Value a, Value b, Value c) { return a * b + c; }

class Layouts {
 public:
  explicit Layouts(unsigned seed) : random_(seed) {}

  int below(int limit) { return static_cast<int>(random_() % limit); }

  std::vector<std::int64_t> shape(int max_rank) {
    std::vector<std::int64_t> extents(below(max_rank + 1));
    for (std::int64_t& extent : extents)
      extent = extents.size() > 3 ? 2 + below(2) : std::array{1, 2, 3, 8, 16, 19}[below(6)];
    return extents;
  }

  /// Drops leading dimensions, and sets others to 1.
  std::vector<std::int64_t> broadcastable(std::vector<std::int64_t> extents) {
    extents.erase(extents.begin(),
                  extents.begin() + below(2) * below(static_cast<int>(extents.size()) + 1));
    for (std::int64_t& extent : extents) extent = below(3) == 0 ? 1 : extent;
    return extents;
  }

  /// A permuted slice of a larger tensor of small integers.
  Tensor view(const std::vector<std::int64_t>& extents, DType dtype) {
    std::vector<std::int64_t> order(extents.size());
    std::iota(order.begin(), order.end(), 0);
    if (below(2) == 0) std::ranges::shuffle(order, random_);
    std::vector<std::int64_t> larger(extents.size()), starts(extents.size()), steps(extents.size());
    for (std::size_t dim = 0; dim < extents.size(); ++dim) {
      starts[dim] = below(4) == 0 ? std::array{1, 8}[extents.size() > 3 ? 0 : below(2)] : 0;
      steps[dim] = below(5) == 0 ? 2 : 1;
      larger[order[dim]] = starts[dim] + extents[dim] * steps[dim];
    }
    Values values(Shape(larger).numel());
    for (double& value : values) value = below(7) - 3;
    Tensor tensor = Tensor::from(values, dtype).reshape(larger).permute(order);
    for (int dim = 0; dim < tensor.rank(); ++dim)
      tensor = tensor.slice(dim, starts[dim], tensor.size(dim), steps[dim]);
    return tensor;
  }

 private:
  std::mt19937 random_;
};

/// Adds up `terms`, which have `shape`, over the dimensions along which `input` is broadcast.
Values summed_like(const Tensor& input, const Shape& shape, const Values& terms) {
  std::vector<std::int64_t> places(input.numel());
  std::iota(places.begin(), places.end(), 0);
  places = Tensor::from(places, i64, Device::cpu())
               .reshape(input.shape())
               .broadcast_to(shape)
               .to_vector<std::int64_t>();
  Values sums(input.numel());
  for (std::size_t i = 0; i < terms.size(); ++i) sums[places[i]] += terms[i];
  return sums;
}

Values without_signed_zeros(Values values) {
  for (double& value : values) value += 0.0;
  return values;
}

void check_call(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& grad,
                const std::optional<Tensor>& into) {
  const Shape& shape = grad.shape();
  INFO(a.shape(), a.strides(), " ", b.shape(), b.strides(), " ", c.shape(), c.strides(), " ",
       grad.strides());
  const Values as = a.broadcast_to(shape), bs = b.broadcast_to(shape), cs = c.broadcast_to(shape),
               gs = grad;
  Values want(as.size()), grad_a(as.size()), grad_b(as.size());
  for (std::size_t i = 0; i < want.size(); ++i) {
    want[i] = as[i] * bs[i] + cs[i];
    grad_a[i] = gs[i] * bs[i];
    grad_b[i] = gs[i] * as[i];
  }
  CHECK(Values(into ? product_plus.into(*into)(a, b, c) : product_plus(a, b, c)) == want);

  const std::vector<Tensor> grads = product_plus.dtype(f32).backward(grad, a, b, c);
  CHECK(grads[1].shape() == b.shape());
  CHECK(without_signed_zeros(grads[0]) == summed_like(a, shape, grad_a));
  CHECK(without_signed_zeros(grads[1]) == summed_like(b, shape, grad_b));
  CHECK(without_signed_zeros(grads[2]) == summed_like(c, shape, gs));
}

DEVICE_TEST("any strides and broadcasts give what plain loops do") {
  const unsigned count = default_device() == Device::interpreter() ? 400 : 30;
  for (unsigned seed = 0; seed < count; ++seed) {
    INFO("seed ", seed);
    Layouts layouts(seed);
    const std::vector<std::int64_t> shape = layouts.shape(seed % 4 == 0 ? 7 : 3);
    const DType dtype = std::array{bf16, f32}[layouts.below(2)];
    const Tensor a = layouts.view(shape, dtype);
    const Tensor b = layouts.view(layouts.broadcastable(shape), dtype);
    const Tensor c =
        layouts.view(layouts.broadcastable(shape), layouts.below(4) == 0 ? f16 : dtype);
    const Tensor grad = layouts.view(shape, dtype);
    check_call(a, b, c, grad,
               layouts.below(2) == 0 ? std::optional(layouts.view(shape, dtype)) : std::nullopt);
  }
}

COMPILED_TEST("large broadcasts are summed in the kernel's loop") {
  Layouts layouts(1);
  const auto dense = [&](const Shape& shape) {
    Values values(shape.numel());
    for (double& value : values) value = layouts.below(7) - 3;
    return Tensor::from(values, bf16).reshape(shape);
  };
  const auto check = [&](const Shape& shape, const Shape& b, const Shape& c) {
    check_call(dense(shape), dense(b), dense(c), dense(shape), std::nullopt);
  };
  check({3100, 520}, {520}, {});
  check({391, 4099}, {4099}, {4099});
  check({101, 3, 5201}, {3, 1}, {5201});
  check({5, 400000}, {400000}, {1});
  check({3, 40000}, {3, 1}, {1});
}

DEVICE_TEST("transposed inputs and inner sums go through tiles, and leave few partial sums") {
  struct Measuring : Allocator {
    void* allocate(std::size_t bytes, const Stream& stream) override {
      largest = std::max(largest, bytes);
      return inner->allocate(bytes, stream);
    }
    void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
      inner->deallocate(data, bytes, stream);
    }
    std::shared_ptr<Allocator> inner = allocator(default_device());
    std::size_t largest = 0;
  };
  const auto small = [](const Shape& shape) {
    return Tensor::from(random_normal(shape, f32, 1).to_vector<int>(), bf16).reshape(shape);
  };
  for (const auto [rows, columns] : {std::array{80, 96}, {67, 131}}) {
    const Tensor x = small({2, rows, columns});
    check_call(x, small({columns, rows}).transpose(0, 1), small({rows, 1}), x, std::nullopt);
  }

  const Tensor x = Tensor::zeros({1, 3, 400, 500}, bf16);
  const auto measuring = std::make_shared<Measuring>();
  set_allocator(default_device(), measuring);
  ops::prelu.only("weight").backward(x, x, Tensor::zeros({3}, bf16));
  set_allocator(default_device(), nullptr);
  CHECK(measuring->largest < x.numel() / 150);
}

COMPILED_TEST("a bias of odd length is loaded once for several rounds") {
  const Tensor bias = random_normal({4099}, bf16, 1);
  const Tensor row = ops::bias_relu(Tensor::full({4099}, 1, bf16), bias);
  const Tensor y = ops::bias_relu_(Tensor::full({2049, 4099}, 1, bf16), bias);
  const std::vector<float> want = row.to_vector<float>();
  const std::vector<float> got = y.to_vector<float>();
  for (auto first = got.begin(); first != got.end(); first += 4099)
    REQUIRE(std::equal(want.begin(), want.end(), first));
}

DEVICE_TEST("sums are in f32, and the same every time") {
  const Tensor x = Tensor::full({4096, 8}, 1, bf16);
  CHECK(Values(ops::bias_relu.backward(x, x, Tensor::zeros({8}, bf16))[1]) == Values(8, 4096));
  const Tensor noisy = random_normal({3000, 24}, f32, 1);
  const auto grad_bias = [&] {
    return bits_of(ops::bias_silu.backward(noisy, noisy, noisy.slice(0, 0, 1))[1]);
  };
  CHECK(grad_bias() == grad_bias());
  const Tensor none = Tensor::empty({0, 8}, bf16);
  CHECK(Values(ops::bias_relu.backward(none, none, Tensor::full({8}, 1, bf16))[1]) == Values(8, 0));
}

GPU_TEST("strided offsets past 2^32 are right") {
  constexpr std::int64_t rows = (std::int64_t{1} << 20) + 3;
  const Tensor x = Tensor::full({rows, 4104}, -1, i8);
  ops::bias_relu_(x.slice(1, 0, 4096), Tensor::full({4096}, 6, i8));
  CHECK(Values(x.slice(0, rows - 1, rows).slice(1, 4094, 4098)) == Values{5, 5, -1, -1});
}

TEST_CASE("overlap is exact") {
  const Tensor memory = Tensor::empty({400}, f32, Device::cpu());
  Layouts layouts(3);
  for (int round = 0; round < 3000; ++round) {
    std::set<std::int64_t> bytes;
    bool overlap = false;
    const auto make = [&](bool is_first) {
      const DType dtype = layouts.below(3) == 0 ? f16 : f32;
      const Shape shape{1 + layouts.below(4), 1 + layouts.below(4)};
      const Strides strides{layouts.below(24), layouts.below(7)};
      const int start = layouts.below(16) * dtype.size();
      for (int i = 0; i < shape.numel() * dtype.size(); ++i) {
        const int element = i / dtype.size();
        const std::int64_t byte =
            start +
            (element / shape[1] * strides[0] + element % shape[1] * strides[1]) * dtype.size() +
            i % dtype.size();
        if (is_first) bytes.insert(byte);
        overlap = overlap || (!is_first && bytes.contains(byte));
      }
      return Tensor::borrow(static_cast<char*>(memory.data()) + start, shape, strides, dtype,
                            Device::cpu());
    };
    const Tensor a = make(true);
    const Tensor b = make(false);
    REQUIRE(may_overlap(a, b) == overlap);
  }
}

}  // namespace
}  // namespace kiln::test

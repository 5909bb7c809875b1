#include "tests/support/testing.h"

namespace kiln::test {
namespace {

DEVICE_TEST("tensors are made and read back without compiling") {
  const std::uint64_t traces = stats().traces;
  for (const DType dtype : all_dtypes) {
    CHECK(Values(Tensor::full({2, 3}, 1, dtype)) == Values(6, 1));
    CHECK(Values(Tensor::from(Values{0, 1, 1}, dtype)) == Values{0, 1, 1});
  }
  CHECK(Values(Tensor::full({5}, 0.1, f64)) == Values(5, 0.1));
  CHECK(Values(Tensor::zeros({}, f16)) == Values{0});
  CHECK(Tensor::from(std::vector{INT64_MAX}).to_vector<std::int64_t>() == std::vector{INT64_MAX});
  CHECK(Tensor::from(std::vector{true, false}).to_vector<bool>() == std::vector{true, false});
  CHECK(stats().traces == traces);
}

DEVICE_TEST("views share memory and keep it alive") {
  const Tensor column = Tensor::from({0, 1, 2, 3, 4, 5}, i16).reshape({-1, 3}).slice(-1, 1, 2);
  CHECK(Values(column) == Values{1, 4});
  CHECK_FALSE(column.is_contiguous());
  CHECK(column.clone().is_contiguous());

  const Tensor x = Tensor::from({0, 1, 2, 3, 4, 5}, f32);
  CHECK(Values(x.reshape({2, 3}).transpose(0, 1)) == Values{0, 3, 1, 4, 2, 5});
  CHECK(Values(x.slice(0, 1, 6, 2)) == Values{1, 3, 5});
  CHECK(x.slice(0, 6, 6).numel() == 0);
  x.slice(0, 1, 4).copy_from(x.slice(0, 0, 3));
  x.slice(0, 5, 6).fill(9);
  CHECK(Values(x.to(Device::cpu())) == Values{0, 0, 1, 2, 4, 9});
}

DEVICE_TEST("a borrowed pointer is found on its device") {
  const Tensor x = Tensor::from({-1, 2, -3, 4}, f32);
  const Tensor borrowed = Tensor::borrow(x.data(), {4}, f32);
  CHECK(borrowed.device() == default_device());
  ops::leaky_relu_(borrowed, 2);
  CHECK(Values(Tensor::borrow(x.data(), {2, 2}, {0, 2}, f32)) == Values{-2, -6, -2, -6});
}

DEVICE_TEST("bad shapes, views and values are refused") {
  const Tensor x = Tensor::zeros({2, 3}, f32);
  CHECK_ERROR(Tensor::empty({2, -1}, f32), "[2, -1]", "negative");
  CHECK_ERROR(Tensor::empty({1LL << 40, 1LL << 40}, f32), "too large");
  CHECK_ERROR(Tensor::from({300}, i8), "300", "i8");
  CHECK_ERROR(Tensor::full({1}, 0.5, i32), "0.5", "i32");
  CHECK_ERROR(x.slice(1, 2, 4), "2 to 4", "[2, 3]");
  CHECK_ERROR(x.size(2), "no dimension 2");
  CHECK_ERROR(x.reshape({4, -1}), "6 elements", "[4, -1]");
  CHECK_ERROR(x.transpose(0, 1).reshape({6}), "not contiguous");
  CHECK_ERROR(x.copy_from(Tensor::zeros({6}, f32)), "[6]", "[2, 3]");
  CHECK_ERROR(Tensor::borrow(nullptr, {1}, f32), "null");
  CHECK_ERROR(Tensor::borrow(static_cast<char*>(x.data()) + 1, {1}, f32), "not aligned");
  CHECK_ERROR(Tensor::borrow(x.data(), {2}, {-1}, f32), "strides", "[-1]");
  CHECK_ERROR(Device::parse("gpu"), "'gpu'", "cuda:N");
}

DEVICE_TEST("assign casts and broadcasts into a view, and leaves the rest") {
  const Tensor matrix = Tensor::full({2, 4}, 9, i32);
  const Tensor view = matrix.slice(1, 0, 4, 2).transpose(0, 1);
  CHECK(view.assign(Tensor::from({1.5, -2.5}, f16)).data() == matrix.data());
  const std::vector<int> want{1, 9, 1, 9, -2, 9, -2, 9};
  CHECK(matrix.to_vector<int>() == want);

  CHECK_ERROR(view.assign(Tensor::zeros({3}, i32)), "[3]", "[2, 2]");
  CHECK_ERROR(view.assign(Tensor::empty({2}, i32, Device::meta())), "assign", "is on meta");
  CHECK(matrix.to_vector<int>() == want);
}

class CountingAllocator : public Allocator {
 public:
  void* allocate(std::size_t bytes, const Stream& stream) override {
    if (bytes > 1000) return nullptr;
    live_bytes += bytes;
    last_stream = stream.handle();
    return inner_->allocate(bytes, stream);
  }
  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
    live_bytes -= bytes;
    inner_->deallocate(data, bytes, stream);
  }

  std::size_t live_bytes = 0;
  CUstream_st* last_stream = nullptr;

 private:
  std::shared_ptr<Allocator> inner_ = allocator(default_device());
};

DEVICE_TEST("outputs come from the allocator, on the current stream, and go back to it") {
  const Tensor x = Tensor::zeros({10}, f32);
  const auto counting = std::make_shared<CountingAllocator>();
  set_allocator(default_device(), counting);
  {
    const Stream stream = Stream::create();
    const StreamGuard guard(stream);
    const Tensor y = ops::relu(x);
    CHECK_ERROR(Tensor::empty({300}, f32), "out of memory", "1200 bytes");
    set_allocator(default_device(), nullptr);
    CHECK(counting->live_bytes == 40);
    CHECK(counting->last_stream == stream.handle());
  }
  CHECK(counting->live_bytes == 0);
}

}  // namespace
}  // namespace kiln::test

// Loads and stores: masks, alignment, order and size.
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

Tensor iota(std::int64_t n, DType dtype) {
  std::vector<std::int64_t> values(n);
  std::iota(values.begin(), values.end(), 0);
  return Tensor::from(values, dtype);
}

KILN_KERNEL(increment, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(y + offsets, load(x + offsets, mask) + 8, mask);
}

DEVICE_TEST("a masked store writes exactly its live lanes") {
  for (const DType dtype : {i8, bf16, f32, f64}) {
    for (const int n : {1, 15, 17}) {
      const Tensor x = Tensor::full({32}, -7, dtype);
      increment[1].num_warps(1)(x, x, n, 512);
      Values expected(32, -7);
      std::fill_n(expected.begin(), n, 1);
      CHECK(Values(x) == expected);
    }
  }
}

TEST_CASE("a masked-off lane touches no memory, even at a guard page") {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  auto* memory = static_cast<char*>(
      mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(mprotect(memory + page, page, PROT_NONE) == 0);
  for (const Device device : {Device::cpu(), Device::interpreter()}) {
    for (const std::ptrdiff_t n : {1, 15, 16, 17, 24}) {
      const Tensor x = Tensor::borrow(memory + page - 2 * n, {n}, bf16, device);
      x.fill(-7);
      increment[1](x, x, n, 1024);
      CHECK(Values(x) == Values(n, 1));
    }
  }
  munmap(memory, 2 * page);
}

DEVICE_TEST("views at any offset give right values and leave their neighbours") {
  constexpr int n = 100;
  const Tensor source = iota(n + 8, bf16);
  for (int from = 0; from < 8; ++from) {
    for (int to = 0; to < 8; ++to) {
      const Tensor buffer = Tensor::full({n + 16}, -1, bf16);
      increment[1](source.slice(0, from, from + n), buffer.slice(0, to, to + n), n, 1024);
      Values expected(n + 16, -1);
      std::iota(expected.begin() + to, expected.begin() + to + n, from + 8);
      CHECK(Values(buffer) == expected);
    }
  }
}

KILN_KERNEL(copy_rows, Ptr x, Ptr y, Index start, Index stride, Index width, int BLOCK_SIZE) {
  auto columns = arange(0, BLOCK_SIZE);
  auto row = load(x + start + program_id(0) * stride + columns, columns < width, -1);
  store(y + program_id(0) * BLOCK_SIZE + columns, row);
}

DEVICE_TEST("rows at any stride and start, with a fallback value") {
  const Tensor x = iota(2000, f16);
  for (const auto [start, stride, width] :
       {std::array{0, 512, 500}, {8, 512, 512}, {3, 512, 17}, {0, 501, 501}}) {
    const Tensor y = Tensor::empty({3, 512}, f16);
    copy_rows[3].num_warps(1)(x, y, start, stride, width, 512);
    Values expected;
    for (int i = 0; i < 3 * 512; ++i)
      expected.push_back(i % 512 < width ? start + i / 512 * stride + i % 512 : -1);
    CHECK(Values(y) == expected);
  }
}

KILN_KERNEL(gather_scaled, Ptr table, Ptr indices, Ptr scale, Ptr y) {
  auto lanes = arange(0, 4);
  auto v = load(table + load(indices + lanes));
  if (scale.present()) v *= load(scale);
  store(y + 2 * lanes, v);
}

DEVICE_TEST("gathers, strides, scalar loads and absent pointers") {
  const Tensor indices = Tensor::from({3, 0, 9, 3}, u8);
  const Tensor y = Tensor::full({7}, -1, i32);
  gather_scaled[1](iota(10, f32), indices, nullptr, y);
  CHECK(Values(y) == Values{3, -1, 0, -1, 9, -1, 3});
  gather_scaled[1](iota(10, f32), indices, std::optional(Tensor::from({1.5}, f16)), y);
  CHECK(Values(y) == Values{4, -1, 0, -1, 13, -1, 4});
}

KILN_KERNEL(gather_wrapping, Ptr table, Ptr y) {
  auto lanes = arange(0, 512);
  store(y + lanes, load(table + 128 + cast(lanes + lanes + 120, i8)));
}

DEVICE_TEST("an offset that wraps in a narrow type gives the wrapped address") {
  const Tensor y = Tensor::empty({512}, f64);
  gather_wrapping[1].num_warps(1)(iota(256, u8), y);
  Values expected;
  for (int lane = 0; lane < 512; ++lane) expected.push_back((2 * lane + 120 + 128) % 256);
  CHECK(Values(y) == expected);
}

KILN_KERNEL(reverse_twice_and_shift, Ptr x, Ptr y, int SIZE) {
  auto lanes = arange(0, SIZE);
  store(y + (SIZE - 1 - lanes), load(x + lanes));
  store(x + lanes, load(y + (SIZE - 1 - lanes)) + load(y));
}

DEVICE_TEST("a program's accesses happen in order, through identical pointers too") {
  for (const int size : {2, 64, 4096}) {
    const Tensor x = iota(size, i32);
    reverse_twice_and_shift[1].num_warps(8)(x, x, size);
    Values expected(size);
    std::iota(expected.begin(), expected.end(), size - 1);
    CHECK(Values(x) == expected);
  }
}

KILN_KERNEL(read_word, Ptr bytes, Ptr y, Index offset) {
  store(y, load(pointer_cast(bytes + offset, u32)));
}

DEVICE_TEST("a pointer can be cast") {
  const Tensor y = Tensor::empty({1}, u32);
  read_word[1](iota(8, u8), y, 4);
  CHECK(Values(y) == Values{0x07060504});
  if (!default_device().is_gpu() && default_device() != Device::cpu())
    CHECK_ERROR(read_word[1](iota(8, u8), y, 1), "read_word", "misaligned");
}

TEST_CASE("the interpreter reports an access outside a tensor") {
  const Tensor x = Tensor::zeros({100}, f32, Device::interpreter());
  CHECK_ERROR(increment[2](x, x.slice(0, 0, 70), 100, 64), "memory_test.cpp:", "'increment'",
              "store in program (1, 0, 0)", "offset 70 is outside 'y'");
  CHECK_ERROR(read_word[1](x, x, -1), "load", "offset -1 is outside 'bytes'");
}

KILN_KERNEL(relu_in_place, Ptr x, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(x + offsets, maximum(load(x + offsets, mask), 0), mask);
}

DEVICE_TEST("more than 2^31 elements") {
  constexpr std::int64_t n = (std::int64_t{1} << 31) + 5;
  constexpr std::int64_t piece = 1 << 24;
  const Tensor x = Tensor::full({n}, -1, i8);
  x.slice(0, n - 1, n).fill(7);
  relu_in_place[cdiv(n, 2048)](x, n, 2048);
  const std::vector<std::int8_t> zeros(piece);
  for (std::int64_t start = 0; start + piece < n; start += piece) {
    REQUIRE((x.slice(0, start, start + piece).to_vector<std::int8_t>() == zeros));
  }
  CHECK(Values(x.slice(0, n - 5, n)) == Values{0, 0, 0, 0, 7});
}

}  // namespace
}  // namespace kiln::test

// `fill`, `copy_from` and `clone` on any layout.
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

DEVICE_TEST("fill sets the elements of a view and no others") {
  for (const DType dtype : {boolean, bf16, i32, f64}) {
    INFO(dtype);
    const Tensor x = Tensor::zeros({2, 3}, dtype);
    x.slice(1, 0, 3, 2).fill(1);
    CHECK(Values(x) == Values{1, 0, 1, 1, 0, 1});
    x.transpose(0, 1).fill(1);
    CHECK(Values(x) == Values(6, 1.0));
  }
  const Tensor wide = Tensor::zeros({5000}, u64);
  wide.slice(0, 1, 4999).fill(0xfedc'ba98'7654'3210U);
  CHECK(std::ranges::count(bits_of(wide), 0xfedc'ba98'7654'3210U) == 4998);
  CHECK_ERROR(wide.slice(0, 0, 1).broadcast_to({2}).fill(0), "fill", "overlap");
}

DEVICE_TEST("a copy keeps every bit, whatever the layouts and overlaps") {
  // Signalling NaNs with payloads, which a conversion would change.
  const std::vector<std::uint64_t> bits{0x7f81, 0xff83, 0x8000, 1, 2, 3};
  const Tensor x = from_bits(bits, bf16).reshape({2, 3});
  const std::vector<std::uint64_t> transposed{0x7f81, 1, 0xff83, 2, 0x8000, 3};
  CHECK(bits_of(x.transpose(0, 1).clone()) == transposed);
  CHECK(bits_of(x.transpose(0, 1).to(Device::cpu())) == transposed);

  const Tensor y = Tensor::empty({3, 2}, bf16);
  y.transpose(0, 1).copy_from(x.to(Device::interpreter()));
  CHECK(bits_of(y) == transposed);
  y.reshape({2, 3}).copy_from(y.transpose(0, 1));
  CHECK(bits_of(y) == bits);
}

GPU_TEST("fills and copies can be captured, as none goes through the host") {
  const Tensor x = Tensor::zeros({3, 2}, f64);
  const Tensor y = Tensor::zeros({2, 3}, f64);
  const auto work = [&] {
    x.fill(0.1);
    x.slice(1, 1, 2).fill(2);
    y.copy_from(x.transpose(0, 1));
  };
  work();
  y.fill(0);
  Graph::capture(work).replay();
  CHECK(Values(y) == Values{0.1, 0.1, 0.1, 2, 2, 2});
}

COMPILED_TEST("a frozen cache stops neither a fill nor a clone") {
  const ScopedSettings frozen([](Settings& changed) { changed.frozen = true; });
  const Tensor x = Tensor::full({2, 3, 2, 3, 40}, 0.1, f64);
  CHECK(Values(x.permute({4, 3, 2, 1, 0}).clone()) == Values(1440, 0.1));
}

}  // namespace
}  // namespace kiln::test

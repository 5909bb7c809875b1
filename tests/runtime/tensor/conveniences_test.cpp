// What makes a tensor pleasant: printing, generators, views, look-ups and concatenation.
#include <kiln/format.h>

#include <numeric>
#include <sstream>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("a tensor prints with fmt and with streams, and a large one only its corners") {
  const Device cpu = Device::cpu();
  const Tensor x = Tensor::arange(0, 3, 0.5, bf16, cpu).reshape({2, 3});
  CHECK(fmt::format("{}", x) == "[[0, 0.5, 1],\n [1.5, 2, 2.5]] (bf16 [2, 3] on cpu)");
  std::ostringstream stream;
  stream << Tensor::full({}, INT64_MAX, i64, cpu) << Tensor::zeros({0, 2}, boolean, cpu);
  CHECK(stream.str() == "9223372036854775807 (i64 [] on cpu)[] (boolean [0, 2] on cpu)");
  CHECK(Tensor::arange(5000, i32, cpu).to_string() ==
        "[0, 1, 2, ..., 4997, 4998, 4999] (i32 [5000] on cpu)");
  CHECK(Tensor::empty({2}, f32, Device::meta()).to_string() == "... (f32 [2] on meta)");
}

DEVICE_TEST("arange counts exactly in integers, and without drift in floats") {
  CHECK(Values(Tensor::arange(4)) == Values{0, 1, 2, 3});
  CHECK(Values(Tensor::arange(2.5, f32)) == Values{0, 1, 2});
  CHECK(Values(Tensor::arange(5, -2, -3, i8)) == Values{5, 2, -1});
  CHECK(Values(Tensor::arange(1, 2, 0.25, f16)) == Values{1, 1.25, 1.5, 1.75});
  CHECK(Tensor::arange(0, 1000, 0.1, f32).select(0, -1).item<float>() == 999.9F);
  CHECK(Tensor::arange(INT64_MAX - 1, INT64_MAX, 1, i64).item<std::int64_t>() == INT64_MAX - 1);
  CHECK(Tensor::arange(-3).shape() == Shape{0});
  CHECK_ERROR(Tensor::arange(0, 1, 0, f32), "arange", "in steps of 0");
  CHECK_ERROR(Tensor::arange(300, u8), "does not fit in u8");
}

DEVICE_TEST("rand and randn depend on the seed alone, and rand stays below 1") {
  for (const DType dtype : float_dtypes) {
    const Values uniform = Tensor::rand({100, 200}, dtype, 1);
    CHECK(uniform == Values(Tensor::rand({20'000}, dtype, 1, Device::interpreter())));
    CHECK_FALSE(uniform == Values(Tensor::rand({20'000}, dtype, 2)));
    CHECK((std::ranges::min(uniform) >= 0 && std::ranges::max(uniform) < 1));
    CHECK(std::abs(std::reduce(uniform.begin(), uniform.end()) / 20'000 - 0.5) < 0.01);
    const Tensor normal = Tensor::randn({20'000}, dtype, 1);
    CHECK(normal.dtype() == dtype);
    CHECK(std::abs(ops::variance(normal, 0).item() - 1) < 0.04);
  }
  CHECK_ERROR(Tensor::rand({2}, i32, 0), "rand", "a float, not i32");
}

DEVICE_TEST("select, squeeze and unsqueeze give views, and count negative dimensions") {
  const Tensor x = Tensor::arange(6, f32).reshape({2, 1, 3});
  CHECK(Values(x.select(-1, -1)) == Values{2, 5});
  CHECK(x.squeeze().shape() == Shape{2, 3});
  CHECK(x.squeeze(-2).unsqueeze(-1).unsqueeze(0).shape() == Shape{1, 2, 3, 1});
  CHECK(x.unsqueeze(1).is_contiguous());
  x.select(0, 1).select(-1, 0).fill(9);
  CHECK(Values(x.to(i8)) == Values{0, 1, 2, 9, 4, 5});
  CHECK(x.contiguous().data() == x.data());
  CHECK(x.transpose(0, -1).contiguous().is_contiguous());
  CHECK(x.bitcast(u32).select(0, 0).select(1, 1).item<std::uint32_t>() == 0x3f800000);

  CHECK_ERROR(x.item(), "[2, 1, 3] has 6 elements");
  CHECK_ERROR(x.select(2, 3), "has no index 3");
  CHECK_ERROR(x.squeeze(0), "is not of size 1");
  CHECK_ERROR(x.unsqueeze(4), "from -4 to 3, not 4");
  CHECK_ERROR(x.bitcast(f16), "32 bits");
}

DEVICE_TEST("embedding copies the rows that ids name") {
  const Tensor table = Tensor::arange(15, bf16).reshape({5, 3});
  const Tensor ids = Tensor::from<int>({4, 0, 4, 2}, i32).reshape({2, 2});
  CHECK(ops::embedding(table, ids).shape() == Shape{2, 2, 3});
  CHECK(Values(ops::embedding(table, ids)) == Values{12, 13, 14, 0, 1, 2, 12, 13, 14, 6, 7, 8});
  CHECK(Values(ops::embedding(table.slice(1, 1, 2), ids.transpose(0, 1))) == Values{13, 13, 1, 7});
  CHECK(Values(ops::embedding(table.transpose(0, 1), Tensor::full({}, 1, u8))) ==
        Values{1, 4, 7, 10, 13});
  CHECK_ERROR(ops::embedding(table, table), "'ids'", "integers");
  // A failed assertion ends a GPU's context.
  if (!default_device().is_gpu())
    CHECK_ERROR(ops::embedding(table, Tensor::full({1}, 5, i64)), "not below the number of rows");
}

DEVICE_TEST("concat joins along any dimension, and promotes") {
  const Tensor a = Tensor::arange(4, i32).reshape({2, 2});
  const Tensor b = Tensor::full({2, 1}, 0.5, f32);
  CHECK(Values(ops::concat({a, b, Tensor::zeros({2, 0}, f32)}, -1)) ==
        Values{0, 1, 0.5, 2, 3, 0.5});
  CHECK(Values(ops::concat({a, a.transpose(0, 1)})) == Values{0, 1, 2, 3, 0, 2, 1, 3});
  CHECK_ERROR(ops::concat({a, b}), "tensor 1 is [2, 1]", "dimension 0");
  CHECK_ERROR(ops::concat({a, Tensor::zeros({2}, i32)}, 1), "tensor 1 is [2]");
  CHECK_ERROR(ops::concat({a}, 2), "'dim' is 2");
  CHECK_ERROR(ops::concat({}), "is empty");
}

}  // namespace
}  // namespace kiln::test

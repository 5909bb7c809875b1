// The MX and NVFP4 quantisers, bit for bit. The reference follows the specifications' own steps,
// and finds each code by searching a table of all values.
#include <random>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Bits = std::vector<std::uint64_t>;

struct Format {
  DType dtype;
  int exponent_bits;
  int mantissa_bits;
  /// The code of the largest finite value.
  int largest;

  std::uint64_t sign() const { return 1 << (exponent_bits + mantissa_bits); }
  double value(std::uint64_t code) const {
    const int exponent = static_cast<int>(code % sign()) >> mantissa_bits;
    const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    return (code >= sign() ? -1 : 1) *
           std::ldexp((exponent != 0 ? 1 : 0) + fraction, std::max(exponent, 1) - bias);
  }
  std::uint64_t nearest(double x) const {
    int code = 0;
    for (; code < largest; ++code) {
      const double middle = (value(code) + value(code + 1)) / 2;
      if (std::abs(x) < middle || (std::abs(x) == middle && code % 2 == 0)) break;
    }
    return code + (std::signbit(x) ? sign() : 0);
  }
};

constexpr Format e4m3{f8e4m3, 4, 3, 0x7e};
constexpr Format e5m2{f8e5m2, 5, 2, 0x7b};
constexpr Format e2m1{f4e2m1x2, 2, 1, 7};

struct Quantised {
  Bits codes;
  Bits scales;
  Values restored;
};

double largest_of(std::span<const double> group) {
  return std::abs(std::ranges::max(group, {}, [](double x) { return std::abs(x); }));
}

/// The conversion of the OCP's Microscaling formats, whose shared exponent is rounded down.
Quantised mx_reference(const Values& x, const Format& format) {
  Quantised result;
  for (std::size_t start = 0; start < x.size(); start += 32) {
    const std::span group(&x[start], 32);
    const int top = std::ilogb(format.value(format.largest));
    const int shared = std::clamp(std::max(std::ilogb(largest_of(group)), -999) - top, -127, 127);
    result.scales.push_back(shared + 127);
    for (const double element : group) {
      result.codes.push_back(format.nearest(std::ldexp(element, -shared)));
      result.restored.push_back(std::ldexp(format.value(result.codes.back()), shared));
    }
  }
  return result;
}

/// The procedure of NVIDIA's "Pretraining Large Language Models with NVFP4", in f32.
Quantised nvfp4_reference(const Values& x, float global) {
  Quantised result;
  for (std::size_t start = 0; start < x.size(); start += 16) {
    const std::span group(&x[start], 16);
    result.scales.push_back(e4m3.nearest(static_cast<float>(largest_of(group)) / 6 * (1 / global)));
    const auto scale = static_cast<float>(e4m3.value(result.scales.back()));
    for (const double element : group) {
      result.codes.push_back(scale == 0 ? 0
                                        : e2m1.nearest(float(element) * (1 / (scale * global))));
      result.restored.push_back(float(e2m1.value(result.codes.back())) * scale * global);
    }
  }
  return result;
}

Bits codes_of(const Tensor& elements) {
  if (!elements.dtype().is_packed()) return bits_of(elements);
  Bits codes;
  for (const std::uint64_t byte : bits_of(elements))
    codes.insert(codes.end(), {byte & 15, byte >> 4});
  return codes;
}

/// Each group has a magnitude of its own, within `spread` binades of 1. Some have few digits, and
/// so ties, and some are zeros.
Tensor groups(const Shape& shape, DType dtype, int spread) {
  std::mt19937 generator(5);
  std::normal_distribution<double> normal;
  Values values;
  for (int group = 0; group < shape.numel() / 32; ++group) {
    const int exponent = static_cast<int>(generator() % (2 * spread)) - spread;
    for (int i = 0; i < 32; ++i) {
      const double x = group % 3 == 0 ? std::round(32 * normal(generator)) / 32 : normal(generator);
      values.push_back(std::ldexp(group % 17 == 5 ? 0 * x : x, std::min(exponent, 125)));
    }
  }
  return Tensor::from(values, dtype).reshape(shape);
}

DEVICE_TEST("the MX quantisers give the specification's bits") {
  for (const Tensor& x : {groups({37, 160}, f32, 145), groups({3, 4096}, bf16, 130),
                          groups({2, 5, 96}, f16, 12).transpose(0, 1)}) {
    for (const Format& format : {e4m3, e5m2, e2m1}) {
      INFO(x.dtype().name(), " to ", format.dtype.name());
      const Quantised want = mx_reference(x, format);
      const auto [elements, scales] = ops::quantise_mx(x, format.dtype);
      CHECK(elements.dtype() == format.dtype);
      CHECK(scales.dtype() == f8e8m0);
      CHECK(scales.size(-1) == x.size(-1) / 32);
      CHECK(bits_of(scales) == want.scales);
      CHECK(codes_of(elements) == want.codes);
      CHECK(Values(ops::dequantise_mx(elements, scales, f32)) ==
            Values(Tensor::from(want.restored, f32)));
      CHECK(Values(ops::dequantise_mx(elements, scales)) ==
            Values(Tensor::from(want.restored, bf16)));
    }
  }
}

DEVICE_TEST("the NVFP4 quantiser gives the recipe's bits, with a global scale and without") {
  for (const Tensor& x : {groups({37, 160}, f32, 14), groups({3, 4096}, bf16, 14)}) {
    const Tensor whole_range = ops::nvfp4_scale.over()(x);
    CHECK(whole_range.item() == static_cast<float>(largest_of(Values(x))) / (6 * 448));
    for (const std::optional<Tensor>& global :
         {std::optional(whole_range), std::optional<Tensor>()}) {
      const Quantised want = nvfp4_reference(x, global ? global->item<float>() : 1);
      const auto [elements, scales] = ops::quantise_nvfp4(x, global);
      CHECK(scales.dtype() == f8e4m3);
      CHECK(bits_of(scales) == want.scales);
      CHECK(codes_of(elements) == want.codes);
      CHECK(Values(ops::dequantise_nvfp4(elements, scales, global, f32)) == want.restored);
    }
  }
}

DEVICE_TEST("a group with an infinity or a NaN comes back as NaN, and spoils no other") {
  for (const double bad : {inf, -inf, nan}) {
    const Tensor x = Tensor::full({64}, 6, f32);
    x.select(0, 3).fill(bad);
    const auto spoiled = [](int count) {
      Values want(64, 6);
      std::fill_n(want.begin(), count, nan);
      return want;
    };
    for (const DType dtype : {f8e4m3, f4e2m1x2}) {
      const auto [elements, scales] = ops::quantise_mx(x, dtype);
      CHECK(Values(ops::dequantise_mx(elements, scales)) == spoiled(32));
    }
    const auto [elements, scales] = ops::quantise_nvfp4(x);
    CHECK(Values(ops::dequantise_nvfp4(elements, scales)) == spoiled(16));
  }
}

KILN_FORMULA(straight_through, Value x, DType dtype) {
  const auto [elements, scales] = ops::quantise_mx(x, dtype);
  return ops::dequantise_mx(elements, scales, f32) + (x - detach(x));
}

DEVICE_TEST("a round trip fuses into a formula, and passes no gradient of its own") {
  const Tensor x = random_normal({3, 64}, f32, 1);
  for (const DType dtype : {f8e4m3, f4e2m1x2}) {
    const auto [elements, scales] = ops::quantise_mx(x, dtype);
    CHECK(std::ranges::equal(Values(straight_through(x, dtype)),
                             Values(ops::dequantise_mx(elements, scales, f32))));
    CHECK(Values(straight_through.backward(x, x, dtype)[0]) == Values(x));
  }
}

DEVICE_TEST("dequantise takes packed integers with a scale for each group or row") {
  const Tensor packed = from_bits({0x21, 0xf3, 0x78, 0x10}, i4x2).reshape({1, 4});
  CHECK(Values(ops::dequantise(packed, Tensor::from(Values{2, 0.5}, f16).reshape({1, 2}), 4)) ==
        Values{2, 4, 6, -2, -4, 3.5, 0, 0.5});
  CHECK(Values(ops::dequantise(packed, Tensor::full({1, 1}, 2, f32))) ==
        Values{2, 4, 6, -2, -16, 14, 0, 2});
}

TEST_CASE("the block formats refuse a row that is no whole number of groups") {
  CHECK_ERROR(ops::quantise_mx(Tensor::zeros({2, 48}, f32)), "quantise_mx", "32", "48");
  CHECK_ERROR(ops::quantise_mx(Tensor::zeros({32}, f32), i4x2), "f8e4m3, f8e5m2 or f4e2m1x2");
  CHECK_ERROR(ops::dequantise_mx(Tensor::zeros({2, 48}, f4e2m1x2), Tensor::zeros({2, 2}, f8e8m0)),
              "dequantise_mx", "'scale'");
}

}  // namespace
}  // namespace kiln::test

// Per-token fp8 quantisation: each row is divided by a scale that puts its largest magnitude at
// the top of f8e4m3's range, and the scale is kept beside it.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

using namespace kiln;

constexpr double fp8_max = 448;     // the largest finite f8e4m3
constexpr double min_amax = 1e-12;  // so that a row of zeros is not divided by 0

KILN_KERNEL(quantise_fp8, Ptr x, Ptr quantised, Ptr scales, Index width, int BLOCK_SIZE) {
  auto token = program_id(0);
  auto columns = arange(0, BLOCK_SIZE);
  auto mask = columns < width;
  auto offsets = token * width + columns;
  auto v = cast(load(x + offsets, mask), f32);  // masked lanes are 0, which cannot raise the amax
  auto scale = maximum(max(abs(v)), min_amax) / fp8_max;
  store(scales + token, scale);
  store(quantised + offsets, v / scale, mask);  // a cast to fp8 saturates, so there is no clamp
}

KILN_CASE(quantise_fp8, testing::Case& c) {
  const auto tokens = c.size("tokens", 0, 8192), width = c.size("width", 1, 4096);
  const Tensor x = c.input("x", {tokens, width});
  const Tensor quantised = c.output("quantised", {tokens, width}, f8e4m3);
  const Tensor scales = c.output("scales", {tokens}, f32);
  quantise_fp8[tokens](x, quantised, scales, width, next_power_of_2(width));
}

int main() {
  const int tokens = 37, width = 1001;
  std::vector<double> values(tokens * width);
  // Rows differ widely in size, and the first is all zeros.
  for (int i = 0; i < tokens * width; ++i) values[i] = std::sin(i) * std::pow(i / width, 3);
  Tensor x = Tensor::from(values, bf16).reshape({tokens, width});
  Tensor quantised = Tensor::empty({tokens, width}, f8e4m3);
  Tensor scales = Tensor::empty({tokens}, f32);
  quantise_fp8[tokens](x, quantised, scales, width, next_power_of_2(width));

  values = x.to_vector<double>();  // as rounded to bf16
  std::vector<double> want(tokens * width), want_scales(tokens);
  for (int t = 0; t < tokens; ++t) {
    double amax = min_amax;
    for (int c = 0; c < width; ++c) amax = std::max(amax, std::abs(values[t * width + c]));
    want_scales[t] = amax / fp8_max;
    for (int c = 0; c < width; ++c) want[t * width + c] = values[t * width + c] / want_scales[t];
  }

  testing::assert_close(scales, want_scales, {{.ulps = 2, .absolute = 0}});
  // Half an ULP is the nearest fp8; the rest allows for f32's rounding at a tie.
  testing::assert_close(quantised, want, {{.ulps = 0.501, .absolute = 0}});
  std::printf("quantise_fp8: %d tokens of %d match\n", tokens, width);
}

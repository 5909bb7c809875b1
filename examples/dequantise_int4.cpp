// Dequantises int4 weights to f16. Each byte packs two weights, the low nibble first and offset
// by 8, and each block of GROUP weights shares one scale.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>

using namespace kiln;

// A program takes ROWS blocks, one to a row, so that a scale is loaded once and broadcast.
KILN_KERNEL(dequantise_int4, Ptr packed, Ptr scales, Ptr out, Index num_blocks, int GROUP,
            int ROWS) {
  require(packed.dtype() == u8, "packed must be u8, or >> would extend the sign");
  auto blocks = expand_dims(program_id(0) * ROWS + arange(0, ROWS), 1);
  auto mask = blocks < num_blocks;
  auto bytes = load(packed + blocks * (GROUP / 2) + expand_dims(arange(0, GROUP / 2), 0), mask);
  // join pairs the nibbles along a new last axis, and reshape flattens the pairs: an interleave.
  auto nibbles = reshape(join(bytes & 15, bytes >> 4), {ROWS, GROUP});
  // Cast first: in u8, subtracting 8 would wrap.
  auto weights = (cast(nibbles, f32) - 8) * load(scales + blocks, mask);
  store(out + blocks * GROUP + expand_dims(arange(0, GROUP), 0), weights, mask);
}

KILN_CASE(dequantise_int4, testing::Case& c) {
  const auto blocks = c.size("blocks", 0, 1 << 20);
  const int group = c.choose("group", {32, 128});
  const Tensor packed = c.input("packed", {blocks, group / 2}, u8),
               scales = c.input("scales", {blocks});
  dequantise_int4[cdiv(blocks, 64)](packed, scales, c.output("out", {blocks, group}), blocks, group,
                                    64);
}

int main() {
  const int num_blocks = 203, group = 32, rows = 64;
  std::vector<std::uint8_t> bytes(num_blocks * group / 2);
  std::vector<double> factors(num_blocks);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = i * 37 % 256;  // every byte occurs
  for (int b = 0; b < num_blocks; ++b) factors[b] = 0.05 * std::cos(b);
  Tensor packed = Tensor::from(bytes), scales = Tensor::from(factors, f16);
  Tensor out = Tensor::empty({num_blocks, group}, f16);
  dequantise_int4[cdiv(num_blocks, rows)](packed, scales, out, num_blocks, group, rows);

  factors = scales.to_vector<double>();  // as rounded to f16
  std::vector<double> want(num_blocks * group);
  for (int i = 0; i < num_blocks * group; ++i) {
    const int nibble = i % 2 ? bytes[i / 2] >> 4 : bytes[i / 2] & 15;
    want[i] = (nibble - 8) * factors[i / group];
  }

  // The product is exact in f32, so the store's rounding is the only one.
  testing::assert_close(out, want, {{.ulps = 0.5, .absolute = 0}});
  std::printf("dequantise_int4: %d blocks of %d match\n", num_blocks, group);
}

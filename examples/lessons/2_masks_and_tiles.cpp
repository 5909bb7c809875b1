// Lesson 2: masks and tiles. docs/lessons/2_masks_and_tiles.md explains it.
#include <kiln/kiln.h>

#include <cstdint>
#include <cstdio>
#include <vector>

using namespace kiln;

// out[row, column] = x[row, column] * scale[row] + bias[column]
KILN_KERNEL(scale_and_shift, Ptr x, Ptr scale, Ptr bias, Ptr out, Index height, Index width,
            Index row_stride, Index column_stride, int TILE_HEIGHT, int TILE_WIDTH) {
  auto rows = expand_dims(program_id(0) * TILE_HEIGHT + arange(0, TILE_HEIGHT), 1);
  auto columns = expand_dims(program_id(1) * TILE_WIDTH + arange(0, TILE_WIDTH), 0);
  auto mask = (rows < height) & (columns < width);

  auto tile = load(x + rows * row_stride + columns * column_stride, mask);
  auto scales = load(scale + rows, rows < height);
  auto biases = load(bias + columns, columns < width);
  store(out + rows * width + columns, tile * scales + biases, mask);
}

// Runs the kernel on `x`, and compares the result with two plain loops.
bool is_right_on(const char* name, const Tensor& x) {
  const std::int64_t height = x.shape()[0], width = x.shape()[1];
  const std::int64_t row_stride = x.strides()[0], column_stride = x.strides()[1];
  const Tensor scale = Tensor::arange(height, f32), bias = Tensor::arange(width, f32);
  const Tensor out = Tensor::empty({height, width}, f32);

  scale_and_shift[{cdiv(height, 16), cdiv(width, 32)}](x, scale, bias, out, height, width,
                                                       row_stride, column_stride, 16, 32);

  // The numbers are small integers, so the result is exact.
  const std::vector<double> inputs = x.to_vector<double>();
  std::vector<double> expected;
  for (int row = 0; row < height; ++row)
    for (int column = 0; column < width; ++column)
      expected.push_back(inputs[row * width + column] * row + column);
  const bool right = out.to_vector<double>() == expected;
  std::printf("%-10s shape [%ld, %ld], strides [%ld, %ld]: %s\n", name, height, width, row_stride,
              column_stride, right ? "right" : "WRONG");
  return right;
}

int main() {
  const Tensor x = Tensor::arange(50 * 70, f32).reshape({50, 70});
  bool right = is_right_on("contiguous", x);
  right &= is_right_on("transposed", x.transpose(0, 1));
  right &= is_right_on("sliced", x.slice(1, 0, 70, 2));
  return right ? 0 : 1;
}

// Vectors that are made from aligned ones move the right elements, and touch no others.
#include <numeric>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

KILN_ELEMENTWISE(difference, Value a, Value b) { return a - b; }
KILN_FORMULA(above_least, Value a, Value b) { return a - min(a) - b; }

constexpr int untouched = 127;

/// A matrix in a buffer that reaches beyond it on all sides.
struct Matrix {
  Matrix(const Shape& shape, DType dtype, int offset, int gap, bool is_transposed = false)
      : buffer(Tensor::full({offset + (shape[0] + gap) * (shape[1] + gap) + 16}, untouched, dtype)),
        view(Tensor::borrow(buffer.slice(0, offset, buffer.numel()).data(), shape,
                            is_transposed ? Strides{1, shape[0] + gap} : Strides{shape[1] + gap, 1},
                            dtype, buffer.device())) {}

  Tensor buffer;
  Tensor view;
};

/// Whole numbers, of which the least in each long row is 0.
Values numbers(std::int64_t count, int period) {
  Values values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<double>(i * 7 % period);
  return values;
}

void check_offsets(const FormulaOf<1>& formula, const Shape& shape, int gap, bool is_transposed) {
  const Values a = numbers(shape.numel(), 61);
  const Values b = numbers(shape.numel(), 53);
  Values want(a.size());
  std::ranges::transform(a, b, want.begin(), std::minus());
  for (const DType dtype : {i8, bf16, f32, i64}) {
    for (int offset = 0; offset < 16 / dtype.size(); ++offset) {
      INFO(shape.to_string(), " of ", dtype, " at ", offset);
      const Matrix left(shape, dtype, offset, gap);
      const Matrix right(shape, dtype, offset * 3 + 1, gap, is_transposed);
      const Matrix result(shape, dtype, offset * 5 + 2, gap);
      left.view.copy_from(Tensor::from<double>(a, dtype).reshape(shape));
      right.view.copy_from(Tensor::from<double>(b, dtype).reshape(shape));
      formula.into(result.view)(left.view, right.view);
      CHECK(Values(result.view) == want);
      CHECK(std::ranges::count(Values(result.buffer), untouched) ==
            result.buffer.numel() - shape.numel());
      formula.into(left.view)(left.view, right.view);
      CHECK(Values(left.view) == want);
    }
  }
}

COMPILED_TEST("dense tensors may each have another offset") {
  check_offsets(difference, {1, 2500}, 0, false);
}
COMPILED_TEST("rows may be odd") { check_offsets(difference, {11, 301}, 2, false); }
COMPILED_TEST("transposed rows may be odd") { check_offsets(difference, {67, 131}, 0, true); }
COMPILED_TEST("reduced rows may be odd") { check_offsets(above_least, {5, 1203}, 0, false); }

}  // namespace
}  // namespace kiln::test

// Lesson 1: a first kernel. docs/lessons/1_first_kernel.md explains it.
#include <kiln/kiln.h>

#include <cstdio>
#include <vector>

using namespace kiln;

KILN_KERNEL(axpy, Ptr x, Ptr y, Ptr out, Index n, Scalar alpha, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto result = alpha * load(x + offsets, mask) + load(y + offsets, mask);
  store(out + offsets, result, mask);
}

int main() {
  const int n = 1000;
  const Tensor x = Tensor::arange(n, f32);
  const Tensor y = Tensor::full({n}, 1, f32);
  const Tensor out = Tensor::empty_like(x);

  const int block_size = 256;
  axpy[cdiv(n, block_size)](x, y, out, n, 0.5, block_size);

  const std::vector<float> values = out.to_vector<float>();
  int wrong = 0;
  for (int i = 0; i < n; ++i) wrong += values[i] != 0.5 * i + 1;
  std::printf("out = %g %g %g ... %g\n", values[0], values[1], values[2], values.back());
  std::printf("%d of %d elements are wrong\n", wrong, n);
  return wrong == 0 ? 0 : 1;
}

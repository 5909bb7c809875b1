// Defines a kernel and launches it on the default device: the GPU, or `cpu` if there is none.
#include <kiln/kiln.h>

#include <iostream>
#include <vector>

using namespace kiln;

KILN_KERNEL(softsign, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto v = cast(load(x + offsets, mask), f32);
  store(y + offsets, v / (1 + abs(v)), mask);
}

int main() {
  Tensor x = Tensor::from({-3, 0, 1}, bf16);
  Tensor y = Tensor::empty_like(x);
  softsign[cdiv(x.numel(), 1024)](x, y, x.numel(), 1024);

  const std::vector<float> result = y.to_vector<float>();
  for (const float value : result) std::cout << value << ' ';
  std::cout << "on " << y.device() << '\n';
  return result == std::vector<float>{-0.75, 0, 0.5} ? 0 : 1;
}

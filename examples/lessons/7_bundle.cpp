// Lesson 7: shipping a bundle. docs/lessons/7_bundle.md explains it, and 7_bundle.sh runs its
// commands. The program takes a number of elements and, optionally, a bundle to run frozen on.
#include <kiln/kiln.h>

#include <cstdio>
#include <string>
#include <vector>

using namespace kiln;

KILN_KERNEL(square, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto value = load(x + offsets, offsets < n);
  store(y + offsets, value * value, offsets < n);
}

KILN_ELEMENTWISE(halve, Value x) { return x / 2; }

int main(int argc, char** argv) try {
  const int n = argc > 1 ? std::stoi(argv[1]) : 1000;
  if (argc > 2) {
    cache::preload(argv[2]);
    cache::freeze();
  }

  std::vector<float> inputs, expected;
  for (int i = 0; i < n; ++i) inputs.push_back(static_cast<float>(i % 100));
  for (const float input : inputs) expected.push_back(input * input / 2);

  const Tensor x = Tensor::from(inputs), squares = Tensor::empty_like(x);
  square[cdiv(n, 256)](x, squares, n, 256);
  const bool right = halve(squares).to_vector<float>() == expected;

  std::printf("%d elements are %s, after %lu compiles\n", n, right ? "right" : "WRONG",
              stats().compiles);
  return right ? 0 : 1;
} catch (const CacheMiss& miss) {
  std::printf("%s\n", miss.what());
  return 2;
}

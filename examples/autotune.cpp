// Lets Kiln choose a kernel's block size and warps. Run it twice with KILN_LOG=1: the second run
// times nothing. `kiln cache list` shows the result.
#include <kiln/kiln.h>
#include <kiln/testing.h>

#include <iostream>

using namespace kiln;

KILN_KERNEL(axpy, Ptr x, Ptr y, Index n, Scalar a, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(y + offsets, a * load(x + offsets, mask) + load(y + offsets, mask), mask);
}

static const Autotuned tuned_axpy(axpy, Config::all({{"BLOCK_SIZE", {1024, 256, 4096}},
                                                     {"num_warps", {4, 8}}}));

KILN_CASE(axpy, testing::Case& c) {
  const auto n = c.size("n", 0, 1 << 26);
  const Tensor x = c.input("x", {n}), y = c.in_place("y", {n});
  auto grid = [&](const Config& config) { return cdiv(n, config["BLOCK_SIZE"]); };
  tuned_axpy[grid](x, y, n, 0.5);
}

int main() {
  const int n = 1 << 20;
  const Tensor x = Tensor::full({n}, 1, f32);
  const Tensor y = Tensor::full({n}, 2, f32);

  auto grid = [&](const Config& config) { return cdiv(n, config["BLOCK_SIZE"]); };
  const Config& chosen = tuned_axpy[grid](x, y, n, 0.5);

  std::cout << "BLOCK_SIZE " << chosen["BLOCK_SIZE"] << " with " << chosen["num_warps"]
            << " warps\n";
  return y.to_vector<float>() == std::vector<float>(n, 2.5) ? 0 : 1;
}

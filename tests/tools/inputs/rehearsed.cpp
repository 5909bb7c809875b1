// A program whose kernels on a GPU are others than on the host.
#include <kiln/kiln.h>

using namespace kiln;

KILN_KERNEL(mark, Ptr x) { store(x, 1); }

int main(int argc, char**) {
  const Tensor x = Tensor::from({1, 2, 3}, bf16);
  if (argc > 1) mark[{1, 65536}](x);
  ops::softmax(Tensor::empty({512, 131072}, bf16));
  ops::linear(Tensor::empty({256, 512}, bf16), Tensor::empty({1024, 512}, bf16));
  Tensor::full({5000}, 0.1, f64);
  return static_cast<int>(ops::relu(x).to_vector<float>().size()) - 3;
}

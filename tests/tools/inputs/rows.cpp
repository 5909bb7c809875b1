// The program that made rows-version-1.record, with Kiln 0.1.
#include <kiln/kiln.h>

using namespace kiln;

int main() {
  const Tensor x = Tensor::full({32, 64}, 1, f32);
  const ops::Norm norm{Tensor::full({64}, 1, f32)};
  ops::softmax(x);
  ops::rms_norm_backward(ops::rms_norm(x, norm), x, norm);
  ops::cross_entropy(x, Tensor::zeros({32}, i64));
  ops::sum(x, 1);
}

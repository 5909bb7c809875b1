// The calls that dropout-version-1.record stands for.
#include <kiln/kiln.h>

using namespace kiln;

int main() {
  for (const int length : {64, 1001}) ops::dropout(Tensor::full({3, length}, 1, f32), 0.25, 7);
}

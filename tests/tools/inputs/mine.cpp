#include <kiln/kiln.h>

using namespace kiln;

KILN_KERNEL(convert, Ptr x, Ptr bias, Ptr y, DType WORKING, bool NEGATE, int BLOCK_SIZE) {
  auto offsets = arange(0, BLOCK_SIZE);
  auto v = cast(load(x + offsets), WORKING);
  if (bias.present()) v += load(bias);
  store(y + offsets, NEGATE ? -v : v);
}

// It shadows the library's.
KILN_KERNEL(relu, Ptr mine) { store(mine, 0); }

#include <kiln/kiln.h>
using namespace kiln;

KILN_KERNEL(one_lane, Ptr x, Ptr y) {
  const Value lanes = arange(0, 16);
  store(y + lanes, load(x + lanes), lanes * lanes < 1);
  store(y + 16, fmin(cast(load(x), f32), cast(program_id(0), f32)));
}

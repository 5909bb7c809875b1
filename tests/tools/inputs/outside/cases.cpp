#include <kiln/kiln.h>
#include <kiln/testing.h>

using namespace kiln;

KILN_KERNEL(count_up, Ptr y) { store(y + program_id(0), program_id(0)); }

KILN_CASE(whole, testing::Case& c) {
  const auto n = c.size("n", 1, 10);
  count_up[n](c.output("y", {n}));
}

KILN_CASE(short_of_one, testing::Case& c) {
  const auto n = c.size("n", 1, 10);
  count_up[n - 1](c.output("y", {n}));
}

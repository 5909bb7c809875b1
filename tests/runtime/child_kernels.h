// The kernels of child.cpp. They are also built as a library, for `kiln cache warm --load`.
#pragma once

#include <kiln/kiln.h>

namespace kiln {

KILN_KERNEL(twice, Ptr x, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  store(x + offsets, 2 * load(x + offsets, offsets < n), offsets < n);
}

static const Autotuned tuned_twice(twice, {{{"BLOCK_SIZE", 256}, {"num_warps", 2}},
                                           {{"BLOCK_SIZE", 512}}});

KILN_KERNEL(add_constant, Ptr x, int CONSTANT) { store(x, load(x) + CONSTANT); }

}  // namespace kiln

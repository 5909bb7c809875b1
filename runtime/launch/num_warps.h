#pragma once

#include <kiln/trace.h>

namespace kiln {

inline constexpr int max_num_warps = 32;

/// How many warps run a program if the launch does not say.
int choose_num_warps(const Trace& trace);

}  // namespace kiln

// How a product is shared out among programs: the ranges of K, and the tiles that are tuned.
#pragma once

#include "kernels/schedules/matmul/kernel.h"

namespace kiln::ops {

/// Into how many ranges K is split. It follows from the sizes alone and is never tuned, so that
/// every run adds in the same order.
int choose_splits(std::int64_t m, std::int64_t n, std::int64_t k, int element_bytes);

/// How many programs of those tiles the product needs.
using CountTiles = std::function<std::int64_t(std::int64_t block_m, std::int64_t block_n)>;

/// Launches `<epilogue>.matmul` with the best tiles. `arguments` lacks those that describe them.
void launch_tuned(const Formula& epilogue, Device device, bool has_tensor_cores, std::int64_t m,
                  const CountTiles& count_tiles, std::vector<Argument> arguments);

}  // namespace kiln::ops

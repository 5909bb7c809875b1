// How a product is shared out among programs: the ranges of K, and the tiles that are tuned.
#pragma once

#include "kernels/schedules/matmul/kernel.h"

namespace kiln::ops {

/// Returns the number of ranges for split-K. It follows from the sizes alone and is never tuned, so
/// that every run adds in the same order.
int choose_splits(std::int64_t m, std::int64_t n, std::int64_t k, int element_bytes);

/// How many programs of those tiles the product needs.
using CountTiles = std::function<std::int64_t(std::int64_t block_m, std::int64_t block_n)>;

/// Launches `<epilogue>.matmul` with the best tiles. `arguments` lacks those that describe them.
void launch_tuned(const Formula& epilogue, Device device, bool has_tensor_cores, std::int64_t m,
                  const CountTiles& count_tiles, std::vector<Argument> arguments);

bool takes_tensor_cores(DType a, DType b, Precision precision);

/// A product's generic variants have the default tiles and these constants. The rows of `a` are
/// aligned, `b` is aligned in either way, and the other tensors have any strides.
inline constexpr int generic_batch_dims = 2;
inline constexpr bool generic_even = false;

/// `launch_tuned` for a generic variant.
void launch_generic(const Formula& epilogue, Device device, bool has_tensor_cores, std::int64_t m,
                    const CountTiles& count_tiles, std::vector<Argument> arguments);

/// The bindings and the warps of each generic variant that shares the dtypes, the precision and the
/// epilogue's constants with `bindings`.
std::vector<std::pair<std::vector<Binding>, int>> generic_products(const Formula::State& epilogue,
                                                                   std::vector<Binding> bindings,
                                                                   const std::string& target);

}  // namespace kiln::ops

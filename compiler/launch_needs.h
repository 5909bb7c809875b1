// What compiled code needs of its launch, beside the kernel's own arguments and warps.
#pragma once

#include <kiln/definition.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace kiln {

/// How to describe a tensor to TMA. The description is one more argument.
struct TensorMap {
  /// A term is the kernel's argument of that number, or the constant if `argument` is -1.
  struct Term {
    int argument = -1;
    std::int64_t constant = 0;
  };

  static constexpr std::size_t max_rank = 5;
  /// These are TMA's limits. The stride's counts elements of any size. A launch that exceeds them,
  /// or that writes to the tensor, gets code that assumes no alignment and so has no tensor maps.
  static constexpr std::int64_t extent_limit = std::int64_t{1} << 30;
  static constexpr std::int64_t stride_limit = std::int64_t{1} << 36;

  int base_argument = 0;
  int element_bytes = 0;
  /// These three start at the contiguous dimension. The bytes of the box along it are also those
  /// of the swizzle.
  std::vector<Term> extents;
  std::vector<Term> strides;
  std::vector<int> box;

  bool is_valid() const {
    const auto is_argument = [](int number) { return number >= 0 && number < max_parameters; };
    const auto are_terms = [&](const std::vector<Term>& terms) {
      return terms.size() == box.size() && std::ranges::all_of(terms, [&](const Term& term) {
               return term.argument == -1 || is_argument(term.argument);
             });
    };
    const auto is_power_within = [](std::int64_t bytes, int low, int high) {
      return bytes >= low && bytes <= high && (bytes & (bytes - 1)) == 0;
    };
    return box.size() >= 2 && box.size() <= max_rank && is_argument(base_argument) &&
           are_terms(extents) && are_terms(strides) && is_power_within(element_bytes, 1, 8) &&
           is_power_within(std::int64_t{box[0]} * element_bytes, 16, 128);
  }
};

struct LaunchNeeds {
  static constexpr std::size_t max_tensor_maps = 16;

  /// Dynamic shared memory, or on `cpu` the memory of a program's tiles.
  int shared_bytes = 0;
  /// These are the producer's warps, and in ping-pong those of the second consumer warp group.
  int extra_warps = 0;
  std::vector<TensorMap> tensor_maps;
  /// Whether the programs that differ only along axis 1 of the grid are one cluster.
  bool clusters = false;
};

}  // namespace kiln

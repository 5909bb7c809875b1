#include "runtime/devices/cuda/tensor_map.h"

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/support/once_map.h"

namespace kiln::cuda {

CUdeviceptr placeholder_in(CUcontext context) {
  static OnceMap<CUcontext, CUdeviceptr, 1> placeholders;
  return placeholders.get(0, context, [&] {
    CUdeviceptr address = 0;
    check(ContextScope(context)->cuMemAlloc_v2(&address, 256),
          "allocate a placeholder for empty tensors in TMA descriptors");
    return address;
  });
}

CUresult encode(CUtensorMap& encoded, const TensorMap& map, std::span<const std::uint64_t> words,
                CUdeviceptr placeholder) {
  const auto value_of = [&](const TensorMap::Term& term) -> std::uint64_t {
    return term.argument < 0 ? term.constant : words[term.argument];
  };
  std::array<cuuint64_t, TensorMap::max_rank> extents{};
  std::array<cuuint64_t, TensorMap::max_rank> strides{};
  std::array<cuuint32_t, TensorMap::max_rank> box{};
  std::array<cuuint32_t, TensorMap::max_rank> steps{};
  for (std::size_t dim = 0; dim < map.box.size(); ++dim) {
    // The driver takes no empty tensor. The code asks for nothing inside one.
    extents[dim] = std::max<std::uint64_t>(value_of(map.extents[dim]), 1);
    strides[dim] = value_of(map.strides[dim]) * map.element_bytes;
    box[dim] = map.box[dim];
    steps[dim] = 1;
  }
  const bool is_empty = std::ranges::count(map.extents, 0U, value_of) != 0;
  if (is_empty) strides = {};
  const std::uint64_t base = is_empty ? placeholder : words[map.base_argument];
  constexpr std::array types{CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                             CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  constexpr std::array swizzles{CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B,
                                CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_SWIZZLE_128B};
  const unsigned bytes = map.element_bytes;
  return driver().cuTensorMapEncodeTiled(
      &encoded, types[std::countr_zero(bytes)], map.box.size(), reinterpret_cast<void*>(base),
      extents.data(), &strides[1], box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      swizzles[std::countr_zero(box[0] * bytes / 16)], CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

}  // namespace kiln::cuda

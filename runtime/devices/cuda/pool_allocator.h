#pragma once

#include <kiln/allocator.h>

#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "runtime/devices/cuda/gpu_backend.h"

namespace kiln::cuda {

/// Stream-ordered memory from a pool of Kiln's own, which is made on first use. On a GPU without
/// pools it falls back to plain allocations.
class PoolAllocator : public Allocator {
 public:
  PoolAllocator(const Gpu& gpu, const Context& context) : gpu_(gpu), context_(context) {}

  void* allocate(std::size_t bytes, const Stream& stream) override;
  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override;

  /// A pool does not follow its context's peer access.
  void share_with(const Gpu& peer);

 private:
  /// Null if the GPU has no pools.
  CUmemoryPool pool();
  /// A capture can free only what a capture allocated. Other memory waits for its stream's next
  /// free.
  void free_in_order(CUdeviceptr data, CUstream stream);

  Gpu gpu_;
  Context context_;
  std::once_flag created_;
  CUmemoryPool pool_ = nullptr;
  std::mutex mutex_;
  std::set<CUdeviceptr> captured_;
  std::vector<std::pair<CUdeviceptr, CUstream>> waiting_;
};

}  // namespace kiln::cuda

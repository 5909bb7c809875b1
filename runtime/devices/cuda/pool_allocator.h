#pragma once

#include <kiln/allocator.h>

#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "runtime/devices/cuda/gpu_backend.h"

namespace kiln::cuda {

/// Stream-ordered memory from a pool of Kiln's own, which is made on first use. On a GPU without
/// pools it falls back to plain allocations.
///
/// The driver takes about as long to allocate and free as to launch a kernel. So the last few small
/// blocks that were freed are kept, and go to the next requests of their size on their stream.
class PoolAllocator : public Allocator {
 public:
  PoolAllocator(const Gpu& gpu, const Context& context) : gpu_(gpu), context_(context) {}

  void* allocate(std::size_t bytes, const Stream& stream) override;
  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override;

  /// Gives a peer access to the pool, which does not inherit its context's peer access.
  void share_with(const Gpu& peer);

 private:
  struct Block {
    void* data;
    std::size_t bytes;
    Stream stream;
  };

  bool may_keep(std::size_t bytes, const Stream& stream) const;
  /// Returns null if no block of that size is kept for the stream.
  void* take_kept(std::size_t bytes, const Stream& stream);
  /// Gives the block that has to be freed, if any: this one, or one that it displaces.
  std::optional<Block> keep(Block block);
  /// Returns null if the GPU has no memory pools.
  CUmemoryPool pool();
  /// A capture can free only what a capture allocated. Other memory waits for its stream's next
  /// free.
  void free_in_order(CUdeviceptr data, CUstream stream);

  Gpu gpu_;
  Context context_;
  std::once_flag created_;
  CUmemoryPool pool_ = nullptr;
  std::mutex mutex_;
  std::vector<Block> kept_;
  std::set<CUdeviceptr> captured_;
  std::vector<std::pair<CUdeviceptr, CUstream>> waiting_;
};

}  // namespace kiln::cuda

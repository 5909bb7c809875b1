#include "runtime/devices/cuda/pool_allocator.h"

#include <algorithm>

#include "runtime/devices/stream_access.h"

namespace kiln::cuda {
namespace {

/// Free memory above this goes back to the driver at the next synchronisation, for other libraries.
constexpr cuuint64_t kept_bytes = cuuint64_t{1} << 30;
constexpr std::size_t most_kept_blocks = 16;
constexpr std::size_t largest_kept_block = std::size_t{4} << 20;

CUmemLocation location_of(const Gpu& gpu) {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = gpu.handle;
  return location;
}

}  // namespace

CUmemoryPool PoolAllocator::pool() {
  std::call_once(created_, [&] {
    if (gpu_.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) return;
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = location_of(gpu_);
    if (driver().cuMemPoolCreate(&pool_, &properties) != CUDA_SUCCESS) {
      pool_ = nullptr;
      return;
    }
    cuuint64_t threshold = kept_bytes;
    driver().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
  });
  return pool_;
}

bool PoolAllocator::may_keep(std::size_t bytes, const Stream& stream) const {
  // A borrowed stream may be destroyed meanwhile, and each green context has its own default one.
  return bytes <= largest_kept_block &&
         (stream.handle() != nullptr ? StreamAccess::is_owned(stream)
                                     : !is_green_context_on(context_.gpu));
}

void* PoolAllocator::take_kept(std::size_t bytes, const Stream& stream) {
  if (!may_keep(bytes, stream)) return nullptr;
  const std::scoped_lock lock(mutex_);
  const auto found = std::find_if(kept_.rbegin(), kept_.rend(), [&](const Block& block) {
    return block.bytes == bytes && block.stream.handle() == stream.handle();
  });
  // What a capture allocates must belong to its graph.
  if (found == kept_.rend() || is_capturing(stream.handle())) return nullptr;
  void* data = found->data;
  kept_.erase(std::next(found).base());
  return data;
}

std::optional<PoolAllocator::Block> PoolAllocator::keep(Block block) {
  if (pool_ == nullptr || !may_keep(block.bytes, block.stream)) return block;
  const std::scoped_lock lock(mutex_);
  // Only a real free lets go of the blocks that are waiting for a capture to end.
  if (captured_.contains(address_of(block.data)) || !waiting_.empty()) return block;
  const CUstream stream = block.stream.handle();
  kept_.push_back(std::move(block));
  if (kept_.size() <= most_kept_blocks) return std::nullopt;
  // Another stream's thread could begin a capture at any moment, which a free there would break.
  const auto found =
      std::ranges::find(kept_, stream, [](const Block& b) { return b.stream.handle(); });
  Block oldest = std::move(*found);
  kept_.erase(found);
  return oldest;
}

void* PoolAllocator::allocate(std::size_t bytes, const Stream& stream) {
  const ContextScope api(context_);
  if (void* kept = take_kept(bytes, stream)) return kept;
  const RelaxedCapture relaxed;
  CUdeviceptr data = 0;
  const CUresult result = pool() != nullptr
                              ? api->cuMemAllocFromPoolAsync(&data, bytes, pool(), stream.handle())
                              : api->cuMemAlloc_v2(&data, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  check(result, "allocate a tensor");
  if (is_capturing(stream.handle())) {
    const std::scoped_lock lock(mutex_);
    captured_.insert(data);
  }
  return reinterpret_cast<void*>(data);
}

void PoolAllocator::deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept {
  // After a fork or a fault there is nothing left to free, so errors mean nothing here.
  if (!driver_is_usable()) return;
  const std::optional<Block> freed = keep({data, bytes, stream});
  if (!freed) return;
  const ContextScope api(context_);
  const RelaxedCapture relaxed;
  if (pool_ != nullptr) {
    free_in_order(address_of(freed->data), freed->stream.handle());
  } else {
    api->cuMemFree_v2(address_of(data));
  }
}

void PoolAllocator::free_in_order(CUdeviceptr data, CUstream stream) {
  const Driver& api = try_driver();
  const std::scoped_lock lock(mutex_);
  if (captured_.erase(data) != 0) {
    api.cuMemFreeAsync(data, stream);
    return;
  }
  // Another thread may have allocated it, and the legacy stream waits for every thread's own.
  if (stream == CU_STREAM_PER_THREAD || stream == nullptr) stream = CU_STREAM_LEGACY;
  waiting_.emplace_back(data, stream);
  if (is_capturing(stream)) return;
  std::erase_if(waiting_, [&](const auto& block) {
    if (block.second == stream) api.cuMemFreeAsync(block.first, stream);
    return block.second == stream;
  });
}

void PoolAllocator::share_with(const Gpu& peer) {
  if (pool() == nullptr) return;
  const CUmemAccessDesc access{location_of(peer), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(driver().cuMemPoolSetAccess(pool(), &access, 1), "share memory with another GPU");
}

}  // namespace kiln::cuda

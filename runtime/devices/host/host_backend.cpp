#include "runtime/devices/host/host_backend.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "runtime/devices/cuda/gpus.h"

namespace kiln {
namespace {

class HeapAllocator : public Allocator {
 public:
  void* allocate(std::size_t bytes, const Stream&) override {
    void* data = nullptr;
    return posix_memalign(&data, 64, bytes) == 0 ? data : nullptr;
  }
  void deallocate(void* data, std::size_t, const Stream&) noexcept override { std::free(data); }
};

template <class T>
void fill_as(void* to, std::uint64_t bits, std::size_t count) {
  std::fill_n(static_cast<T*>(to), count, static_cast<T>(bits));
}

}  // namespace

std::shared_ptr<Allocator> HostBackend::default_allocator() {
  return std::make_shared<HeapAllocator>();
}

bool HostBackend::reaches(const Tensor& tensor) {
  if (tensor.device() == Device::meta()) return false;
  return !tensor.device().is_gpu() || cuda::is_managed(tensor.data());
}

void HostBackend::copy(void* to, const void* from, std::size_t bytes, bool, CUstream_st*) {
  std::memcpy(to, from, bytes);
}

void HostBackend::fill(void* to, std::uint64_t bits, int element_size, std::size_t count,
                       CUstream_st*) {
  switch (element_size) {
    case 1: return fill_as<std::uint8_t>(to, bits, count);
    case 2: return fill_as<std::uint16_t>(to, bits, count);
    case 4: return fill_as<std::uint32_t>(to, bits, count);
    default: return fill_as<std::uint64_t>(to, bits, count);
  }
}

}  // namespace kiln

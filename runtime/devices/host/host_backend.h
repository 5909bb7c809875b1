#pragma once

#include "runtime/devices/backend.h"

namespace kiln {

/// Host memory, which `cpu`, `emulator` and `interpreter` share.
class HostBackend : public Backend {
 public:
  std::shared_ptr<Allocator> default_allocator() override;
  bool reaches(const Tensor& tensor) override;
  void copy(void* to, const void* from, std::size_t bytes, bool on_device, CUstream_st*) override;
  void fill(void* to, std::uint64_t bits, int element_size, std::size_t count,
            CUstream_st*) override;
};

}  // namespace kiln

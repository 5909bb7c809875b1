#pragma once

#include "runtime/cache/code_cache.h"
#include "runtime/devices/backend.h"
#include "runtime/devices/cuda/driver.h"

namespace kiln::cuda {

/// A GPU that Kiln supports.
struct Gpu {
  /// Throws if there is no such GPU, or if it is too old.
  explicit Gpu(int index);

  int attribute(CUdevice_attribute which) const;
  std::string name() const;

  CUdevice handle = 0;
  int capability = 0;  ///< 90 for sm_90.
  /// Code is compiled for this compute capability, which `Settings::max_capability` may lower.
  int target_capability = 0;
  int num_multiprocessors = 0;
};

class PoolAllocator;

/// One GPU, through its primary context, which the CUDA runtime and PyTorch use too.
class GpuBackend : public Backend {
 public:
  explicit GpuBackend(int index);

  std::string description() const override;
  std::string target() const override;
  std::string model() const override { return gpu_.name(); }
  int num_processors() const override { return gpu_.num_multiprocessors; }
  /// Clusters of more than 8 programs need the large processing clusters of a GPU that is not
  /// partitioned.
  int max_cluster_size() const override {
    return gpu_.target_capability != 90 ? 1 : gpu_.num_multiprocessors > 100 ? 16 : 8;
  }
  std::shared_ptr<const Executable> load(const Recipe& recipe) override;
  void preload(const EntryInfo& info) override;

  std::shared_ptr<Allocator> default_allocator() override;
  bool reaches(const Tensor& tensor) override;
  void copy(void* to, const void* from, std::size_t bytes, bool on_device,
            CUstream stream) override;
  void fill(void* to, std::uint64_t bits, int element_size, std::size_t count,
            CUstream stream) override;

  std::shared_ptr<CUstream_st> create_stream(bool follows_default) override;
  std::shared_ptr<void> record_event(CUstream stream) override;
  void wait_event(CUstream stream, void* event) override;
  void synchronize_event(void* event) override;
  void synchronize_stream(CUstream stream) override;
  void synchronize() override;
  bool is_capturing(CUstream stream) override;
  Replay capture(CUstream stream, const std::function<void()>& work) override;

  /// Whether the current context is on this GPU, but is neither its primary one nor a green one.
  bool is_in_other_context() const;

 private:
  bool connect_to(GpuBackend& peer);
  void refuse_during_capture(CUstream stream, std::string_view action) const;

  /// Returns a shared owner of a driver object. The last owner calls `destroy`, if the driver is
  /// still usable.
  template <class T>
  std::shared_ptr<T> take_ownership(T* object, CUresult (*destroy)(T*)) const;

  Gpu gpu_;
  Context context_{nullptr, gpu_.handle};
  std::shared_ptr<PoolAllocator> allocator_;
  LoadedCode loaded_;
  OnceMap<int, bool, 8> peers_;
};

}  // namespace kiln::cuda

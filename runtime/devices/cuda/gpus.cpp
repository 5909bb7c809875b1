#include "runtime/devices/cuda/gpus.h"

#include <kiln/settings.h>

#include "dsl/format.h"
#include "runtime/devices/cuda/gpu_backend.h"
#include "runtime/support/once_map.h"

namespace kiln::cuda {
namespace {

constinit Once<Survey> surveyed;
constinit OnceMap<int, std::unique_ptr<GpuBackend>, 16> backends;

Survey take_survey() {
  const Driver& api = try_driver();
  Survey found{{}, api.version == 0 ? "" : version_name(api.version), !api.absent, api.problem};
  int count = 0;
  if (!driver_is_usable() || api.cuDeviceGetCount(&count) != CUDA_SUCCESS) return found;
  found.has_gpu = count > 0;
  if (count == 0) found.problem = "the NVIDIA driver sees no GPU";
  for (int index = 0; index < count; ++index) {
    try {
      const Gpu gpu(index);
      found.usable.push_back(Device::cuda(index));
    } catch (const Error& error) {
      found.problem = error.what();
    }
  }
  return found;
}

Device device_of_context(CUcontext context) {
  const ContextScope api(context);
  CUdevice device = 0;
  check(api->cuCtxGetDevice(&device), "find the GPU of a context");
  return Device::cuda(device);  // The driver's handles are the ordinals.
}

/// Zero if the driver does not know the memory.
unsigned pointer_attribute(CUpointer_attribute attribute, const void* data) {
  unsigned value = 0;
  return driver().cuPointerGetAttribute(&value, attribute, address_of(data)) == CUDA_SUCCESS ? value
                                                                                             : 0;
}

}  // namespace

const Survey& survey() { return surveyed.get(take_survey); }

Backend& backend(int index) {
  return *backends.get(index, index, [&] { return std::make_unique<GpuBackend>(index); });
}

Device current_device() {
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent(&context);
  if (context != nullptr) return device_of_context(context);
  return default_device().is_gpu() ? default_device() : Device::cuda();
}

std::optional<Device> device_of_stream(CUstream_st* stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
    return std::nullopt;
  CUcontext context = nullptr;
  check(driver().cuStreamGetCtx(stream, &context), "find the GPU of a stream");
  return device_of_context(context);
}

std::optional<Device> device_of_memory(const void* data) {
  if (!driver_is_usable()) return std::nullopt;
  if (pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, data) != CU_MEMORYTYPE_DEVICE)
    return std::nullopt;
  return Device::cuda(
      static_cast<int>(pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, data)));
}

bool is_in_other_context(Device gpu) {
  return static_cast<GpuBackend&>(backend(gpu.index())).is_in_other_context();
}

bool is_managed(const void* data) {
  return driver_is_usable() && pointer_attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, data) != 0;
}

}  // namespace kiln::cuda

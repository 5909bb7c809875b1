// The CUDA Driver API, from a library that is opened on first use.
#pragma once

#include <cuda.h>

#include <optional>
#include <string>
#include <string_view>

#include "dsl/private_api.h"

namespace kiln::cuda {

inline constexpr int min_driver_version = 12030;

// Each is named with the version of its symbol that CUDA 12.3 has, which a newer cuda.h would
// otherwise choose for us.
#define KILN_DRIVER_FUNCTIONS(X) \
  X(cuCtxEnablePeerAccess)       \
  X(cuCtxGetCurrent)             \
  X(cuCtxGetDevice)              \
  X(cuCtxPopCurrent_v2)          \
  X(cuCtxPushCurrent_v2)         \
  X(cuCtxSynchronize)            \
  X(cuDeviceCanAccessPeer)       \
  X(cuDeviceGet)                 \
  X(cuDeviceGetAttribute)        \
  X(cuDeviceGetCount)            \
  X(cuDeviceGetName)             \
  X(cuDevicePrimaryCtxRetain)    \
  X(cuDeviceTotalMem_v2)         \
  X(cuEventCreate)               \
  X(cuEventDestroy_v2)           \
  X(cuEventRecord)               \
  X(cuEventSynchronize)          \
  X(cuFuncGetAttribute)          \
  X(cuFuncSetAttribute)          \
  X(cuGetErrorName)              \
  X(cuGetErrorString)            \
  X(cuGraphDestroy)              \
  X(cuGraphExecDestroy)          \
  X(cuGraphInstantiateWithFlags) \
  X(cuGraphLaunch)               \
  X(cuInit)                      \
  X(cuLaunchKernelEx)            \
  X(cuLibraryGetModule)          \
  X(cuLibraryLoadData)           \
  X(cuLinkAddData_v2)            \
  X(cuLinkComplete)              \
  X(cuLinkCreate_v2)             \
  X(cuLinkDestroy)               \
  X(cuMemAllocFromPoolAsync)     \
  X(cuMemAlloc_v2)               \
  X(cuMemFreeAsync)              \
  X(cuMemFree_v2)                \
  X(cuMemPoolCreate)             \
  X(cuMemPoolSetAccess)          \
  X(cuMemPoolSetAttribute)       \
  X(cuMemcpyAsync)               \
  X(cuMemsetD16Async)            \
  X(cuMemsetD2D32Async)          \
  X(cuMemsetD32Async)            \
  X(cuMemsetD8Async)             \
  X(cuModuleGetFunction)         \
  X(cuModuleLoadData)            \
  X(cuPointerGetAttribute)       \
  X(cuStreamBeginCapture_v2)     \
  X(cuStreamCreate)              \
  X(cuStreamDestroy_v2)          \
  X(cuStreamEndCapture)          \
  X(cuStreamGetCtx)              \
  X(cuStreamIsCapturing)         \
  X(cuStreamSynchronize)         \
  X(cuStreamWaitEvent)           \
  X(cuTensorMapEncodeTiled)      \
  X(cuThreadExchangeStreamCaptureMode)

struct Driver {
#define KILN_MEMBER(name) decltype(&::name) name = nullptr;
  KILN_DRIVER_FUNCTIONS(KILN_MEMBER)
#undef KILN_MEMBER
  /// Null before CUDA 12.4, which has no green contexts.
  CUresult (*cuStreamGetGreenCtx)(CUstream, void**) = nullptr;

  /// The version is in CUDA's encoding, where 12030 is 12.3. It is 0 if there is no driver.
  int version = 0;
  /// Why the driver cannot be used; empty if it can.
  std::string problem;
  /// Whether that is because the machine has no driver or no GPU.
  bool absent = false;
  int started_at_fork_depth = 0;
};

/// Opens and initialises the driver, once. Check `problem` before calling anything.
const Driver& try_driver();
/// Throws if the driver cannot be used, as in a process that was forked after it started.
KILN_PRIVATE_API const Driver& driver();
/// Whether `driver()` would return.
bool driver_is_usable();

/// True only in a static destructor that runs after the driver's own. It does not start the driver.
bool driver_has_shut_down();

/// For example "12.3".
std::string version_name(int version);

/// Whether the GPU is out of memory or has faulted, whatever it was asked.
bool is_device_failure(CUresult result);

KILN_PRIVATE_API [[noreturn]] void fail_with(CUresult result, std::string_view action);
/// Throws "could not <action>: <the driver's error>".
inline void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) fail_with(result, action);
}

/// Whether this thread's current context is a green one, which is a part of that GPU's primary one.
bool is_green_context_on(CUdevice gpu);

/// A GPU's primary context.
struct Context {
  CUcontext handle;
  CUdevice gpu;
};

/// Makes a context current in its scope, and then restores the caller's.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) : ContextScope(context, std::nullopt) {}

  /// For work on a stream. A null stream means that of the current context, so a green context
  /// stays current: the work is then in order with the caller's own, and runs on its
  /// multiprocessors.
  explicit ContextScope(const Context& context) : ContextScope(context.handle, context.gpu) {}
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_) api.cuCtxPopCurrent_v2(&popped);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  const Driver* operator->() const { return &api; }

  const Driver& api;

 private:
  ContextScope(CUcontext context, std::optional<CUdevice> keeps_green_on) : api(driver()) {
    CUcontext current = nullptr;
    api.cuCtxGetCurrent(&current);
    if (current == context ||
        (current != nullptr && keeps_green_on && is_green_context_on(*keeps_green_on)))
      return;
    pushed_ = api.cuCtxPushCurrent_v2(context) == CUDA_SUCCESS;
  }

  bool pushed_ = false;
};

/// Allows, in its scope, the calls that would otherwise break a graph capture in progress.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { try_driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// The query fails for the default stream while a stream that synchronises with it is capturing.
/// That counts as capturing too.
inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return try_driver().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace kiln::cuda

#include "runtime/devices/cuda/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "dsl/format.h"
#include "runtime/devices/cuda/recent_launches.h"
#include "runtime/devices/device_failure.h"
#include "runtime/support/once_map.h"

namespace kiln::cuda {
namespace {

constexpr std::string_view fork_advice =
    "CUDA cannot be used in a process that was forked after its parent used it; fork first, or "
    "start the child with exec";

constinit Once<Driver> opened;

/// The driver shuts down in an exit handler that `cuInit` registers. Kiln's own comes later, so it
/// runs before that one.
std::atomic<std::thread::id> exiting_thread;

void note_exit(int /*status*/, void* /*unused*/) { exiting_thread = std::this_thread::get_id(); }

/// An exception on another thread would abort a process that is about to end well. The wait is
/// bounded, as a static destructor may be waiting to join that thread.
void wait_for_exit() {
  const std::thread::id exiting = exiting_thread;
  if (exiting != std::thread::id() && exiting != std::this_thread::get_id())
    std::this_thread::sleep_for(std::chrono::seconds(10));
}

std::string describe(const Driver& api, CUresult result) {
  if (result == CUDA_ERROR_DEINITIALIZED)
    return "the process is exiting, and the NVIDIA driver has shut down";
  const char* name = nullptr;
  const char* text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  if (name == nullptr || text == nullptr)
    return fmt::format("CUDA error {}", static_cast<int>(result));
  return fmt::format("{} ({})", text, name);
}

/// Whether a kernel has faulted, which ends the process's use of that GPU.
bool is_fault(CUresult result) {
  constexpr std::array faults{CUDA_ERROR_ILLEGAL_ADDRESS,
                              CUDA_ERROR_LAUNCH_TIMEOUT,
                              CUDA_ERROR_ASSERT,
                              CUDA_ERROR_HARDWARE_STACK_ERROR,
                              CUDA_ERROR_ILLEGAL_INSTRUCTION,
                              CUDA_ERROR_MISALIGNED_ADDRESS,
                              CUDA_ERROR_INVALID_ADDRESS_SPACE,
                              CUDA_ERROR_INVALID_PC,
                              CUDA_ERROR_LAUNCH_FAILED,
                              CUDA_ERROR_MPS_CLIENT_TERMINATED,
                              CUDA_ERROR_EXTERNAL_DEVICE,
                              CUDA_ERROR_ECC_UNCORRECTABLE,
                              CUDA_ERROR_NVLINK_UNCORRECTABLE};
  // CUDA 12.3 has no names for these two.
  constexpr int contained = 226;
  constexpr int tensor_memory_leak = 721;
  const int code = result;
  return std::ranges::count(faults, result) != 0 || code == contained || code == tensor_memory_leak;
}

template <class Function>
void resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) fail("the NVIDIA driver has no {}", name);
}

void start(Driver& api) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  api.absent = library == nullptr;
  if (api.absent) fail("no NVIDIA driver was found ({})", dlerror());

  decltype(&cuDriverGetVersion) get_version = nullptr;
  resolve(library, "cuDriverGetVersion", get_version);
  api.absent = get_version(&api.version) != CUDA_SUCCESS;
  if (api.absent) fail("libcuda.so.1 is the CUDA toolkit's stub, not an NVIDIA driver");
  if (api.version < min_driver_version) {
    fail("the NVIDIA driver is for CUDA {}, but Kiln needs one for CUDA {} or later",
         version_name(api.version), version_name(min_driver_version));
  }
#define KILN_RESOLVE(name) resolve(library, #name, api.name);
  KILN_DRIVER_FUNCTIONS(KILN_RESOLVE)
#undef KILN_RESOLVE
  api.cuStreamGetGreenCtx =
      reinterpret_cast<decltype(api.cuStreamGetGreenCtx)>(dlsym(library, "cuStreamGetGreenCtx"));

  const CUresult result = api.cuInit(0);
  api.absent = result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY;
  if (result != CUDA_SUCCESS) {
    fail("the NVIDIA driver did not start: {}{}", describe(api, result),
         result == CUDA_ERROR_NOT_INITIALIZED ? fmt::format(". {}", fork_advice) : "");
  }
  api.started_at_fork_depth = fork_depth();
  on_exit(note_exit, nullptr);
}

}  // namespace

const Driver& try_driver() {
  return opened.get([] {
    Driver api;
    try {
      start(api);
    } catch (const Error& error) {
      api.problem = error.what();
    }
    return api;
  });
}

bool driver_is_usable() {
  const Driver& api = try_driver();
  return api.problem.empty() && api.started_at_fork_depth == fork_depth();
}

bool driver_has_shut_down() {
  CUcontext context = nullptr;
  return exiting_thread == std::this_thread::get_id() &&
         try_driver().cuCtxGetCurrent(&context) == CUDA_ERROR_DEINITIALIZED;
}

const Driver& driver() {
  const Driver& api = try_driver();
  if (!api.problem.empty()) fail<DeviceError>("the GPU cannot be used: {}", api.problem);
  if (api.started_at_fork_depth != fork_depth()) fail<DeviceError>("{}", fork_advice);
  return api;
}

bool is_green_context_on(CUdevice gpu) {
  const Driver& api = driver();
  void* green = nullptr;
  CUdevice current = 0;
  return api.cuStreamGetGreenCtx != nullptr &&
         api.cuStreamGetGreenCtx(nullptr, &green) == CUDA_SUCCESS && green != nullptr &&
         api.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == gpu;
}

std::string version_name(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

bool is_device_failure(CUresult result) {
  return result == CUDA_ERROR_OUT_OF_MEMORY || is_fault(result);
}

void fail_with(CUresult result, std::string_view action) {
  wait_for_exit();
  std::string message = fmt::format("could not {}: {}", action, describe(try_driver(), result));
  if (!is_device_failure(result)) throw DeviceError(message);
  if (const std::string kernels = is_fault(result) ? recent_launches() : ""; !kernels.empty()) {
    message += fmt::format(
        ". A kernel has faulted, and this process cannot use that GPU again. Kiln's "
        "last launches, the latest first, were of {}. CUDA_LAUNCH_BLOCKING=1 stops at the one at "
        "fault, and KILN_DEBUG=NAME finds its line",
        kernels);
  }
  throw DeviceFailure(message);
}

}  // namespace kiln::cuda

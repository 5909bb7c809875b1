#include "tests/runtime/stand_in/driver.h"

#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>

struct CUctx_st {
  int gpu;
};
struct CUstream_st {
  CUcontext context;
};
struct CUmod_st {
  int gpu;
};
struct CUlinkState_st {
  std::string cubin;
};

stand_in::State& stand_in::state() {
  static State instance;
  return instance;
}

namespace {

using stand_in::capabilities;
using stand_in::state;

std::array<CUctx_st, capabilities.size()> contexts{{{0}, {1}, {2}, {3}, {4}, {5}}};
thread_local std::vector<CUcontext> context_stack;

int current_gpu() { return context_stack.empty() ? -1 : context_stack.back()->gpu; }

/// The GPU of each allocation.
std::map<CUdeviceptr, int>& allocations() {
  static std::map<CUdeviceptr, int> instance;
  return instance;
}

template <class T, class U>
CUresult give(T* out, U value) {
  *out = value;
  return CUDA_SUCCESS;
}

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own style.
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) {
  const char* text = std::getenv("STAND_IN_DRIVER_VERSION");
  return give(version, text != nullptr ? std::stoi(text) : 12040);
}
CUresult cuGetErrorName(CUresult, const char** text) { return give(text, "STAND_IN_ERROR"); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "refused"); }

CUresult cuDeviceGetCount(int* count) { return give(count, capabilities.size()); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::strncpy(name, "Stand-in", size);
  return CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, size_t{1} << 34); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return give(value, capabilities[device] / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return give(value, capabilities[device] % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 132);
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return give(value, INT32_MAX);
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return give(value, 65535);
    default: return give(value, 0);
  }
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice a, CUdevice b) { return give(can, a + b == 1); }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, &contexts[device]);
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, context_stack.empty() ? nullptr : context_stack.back());
}
CUresult cuCtxGetDevice(CUdevice* device) { return give(device, current_gpu()); }
CUresult cuCtxPushCurrent(CUcontext context) {
  return give(&context_stack.emplace_back(), context);
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  cuCtxGetCurrent(context);
  context_stack.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxEnablePeerAccess(CUcontext, unsigned) {
  return give(&state().peer_connections, state().peer_connections + 1);
}
CUresult cuCtxSynchronize() {
  return give(&state().synchronisations, state().synchronisations + 1);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  *address = reinterpret_cast<CUdeviceptr>(std::calloc(bytes, 1));
  ++state().allocations;
  return give(&allocations()[*address], current_gpu());
}
CUresult cuMemFree(CUdeviceptr address) {
  allocations().erase(address);
  std::free(host(address));
  return CUDA_SUCCESS;
}
CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream) {
  std::fill_n(static_cast<unsigned*>(host(address)), count, value);
  return CUDA_SUCCESS;
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  std::memcpy(host(to), host(from), bytes);
  return CUDA_SUCCESS;
}
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto found = allocations().find(address);
  if (found == allocations().end()) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
    return give(static_cast<int*>(value), CU_MEMORYTYPE_DEVICE);
  return give(static_cast<int*>(value),
              attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? found->second : 0);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return give(stream, new CUstream_st{context_stack.back()});
}
CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return give(context, stream->context);
}
CUresult cuStreamSynchronize(CUstream) { return cuCtxSynchronize(); }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }

CUresult cuLinkCreate(unsigned, CUjit_option*, void**, CUlinkState* link) {
  return give(link, new CUlinkState_st);
}
CUresult cuLinkAddData(CUlinkState link, CUjitInputType, void* data, size_t, const char*, unsigned,
                       CUjit_option*, void**) {
  const std::string ptx = static_cast<const char*>(data);
  if (10 * std::stod(ptx.substr(ptx.find(".version") + 8)) > state().newest_ptx + 0.5) {
    return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  }
  if (state().refuses_ptx) return CUDA_ERROR_INVALID_PTX;
  state().assembled.push_back(ptx);
  return give(&link->cubin, state().cubin_format);
}
CUresult cuLinkComplete(CUlinkState link, void** cubin, size_t* size) {
  *cubin = link->cubin.data();
  return give(size, link->cubin.size());
}
CUresult cuLinkDestroy(CUlinkState link) {
  delete link;
  return CUDA_SUCCESS;
}
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  static std::deque<CUmod_st> modules;
  if (state().load_error != 0) return static_cast<CUresult>(state().load_error);
  const char format = *static_cast<const char*>(image);
  const bool is_from_ptxas = format == '\x7f';
  if (format != state().cubin_format && !is_from_ptxas) return CUDA_ERROR_INVALID_IMAGE;
  return give(module, &modules.emplace_back(CUmod_st{current_gpu()}));
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return give(function, reinterpret_cast<CUfunction>(module));
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) { return give(value, 0); }
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void**, void**) {
  state().launches.push_back({current_gpu(), reinterpret_cast<CUmodule>(function)->gpu,
                              config->hStream, config->numAttrs == 1, config->sharedMemBytes});
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// The rest only have to exist, and to succeed or not.
extern "C" CUresult unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }
extern "C" CUresult accepted() { return CUDA_SUCCESS; }
#define ACCEPTED(name) asm(".globl " #name "\n.set " #name ", accepted");
#define UNSUPPORTED(name) asm(".globl " #name "\n.set " #name ", unsupported");
ACCEPTED(cuFuncSetAttribute)
ACCEPTED(cuTensorMapEncodeTiled)
UNSUPPORTED(cuEventCreate)
UNSUPPORTED(cuEventDestroy_v2)
UNSUPPORTED(cuEventRecord)
UNSUPPORTED(cuEventSynchronize)
UNSUPPORTED(cuGraphDestroy)
UNSUPPORTED(cuGraphExecDestroy)
UNSUPPORTED(cuGraphInstantiateWithFlags)
UNSUPPORTED(cuGraphLaunch)
UNSUPPORTED(cuLibraryGetModule)
UNSUPPORTED(cuLibraryLoadData)
UNSUPPORTED(cuMemAllocFromPoolAsync)
UNSUPPORTED(cuMemFreeAsync)
UNSUPPORTED(cuMemPoolCreate)
UNSUPPORTED(cuMemPoolSetAccess)
UNSUPPORTED(cuMemPoolSetAttribute)
UNSUPPORTED(cuMemsetD16Async)
UNSUPPORTED(cuMemsetD2D32Async)
UNSUPPORTED(cuMemsetD8Async)
UNSUPPORTED(cuStreamBeginCapture_v2)
UNSUPPORTED(cuStreamEndCapture)
UNSUPPORTED(cuStreamWaitEvent)

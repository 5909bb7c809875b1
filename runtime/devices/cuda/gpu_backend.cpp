#include "runtime/devices/cuda/gpu_backend.h"

#include <kiln/settings.h>

#include "dsl/format.h"
#include "runtime/devices/cuda/gpu_executable.h"
#include "runtime/devices/cuda/gpus.h"
#include "runtime/devices/cuda/pool_allocator.h"
#include "runtime/devices/cuda/recent_launches.h"

namespace kiln::cuda {

Gpu::Gpu(int index) {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  if (index < 0 || index >= count)
    fail<DeviceError>("there is no cuda:{}; the number of GPUs is {}", index, count);
  check(driver().cuDeviceGet(&handle, index), "find a GPU");
  capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
               attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (capability < 75) {
    fail<DeviceError>("cuda:{} ({}) is sm_{}, but Kiln needs sm_75 or later", index, name(),
                      capability);
  }
  target_capability = std::min(capability, settings().max_capability.value_or(capability));
  num_multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, handle), "read a property of a GPU");
  return value;
}

std::string Gpu::name() const {
  std::array<char, 256> text{};
  check(driver().cuDeviceGetName(text.data(), text.size() - 1, handle), "read the name of a GPU");
  return text.data();
}

GpuBackend::GpuBackend(int index) : gpu_(index) {
  const RelaxedCapture relaxed;
  check(driver().cuDevicePrimaryCtxRetain(&context_.handle, gpu_.handle),
        fmt::format("start cuda:{}", index));
  max_grid_ = {gpu_.attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
               gpu_.attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
               gpu_.attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)};
  allocator_ = std::make_shared<PoolAllocator>(gpu_, context_);
}

std::string GpuBackend::description() const {
  std::size_t bytes = 0;
  check(driver().cuDeviceTotalMem_v2(&bytes, gpu_.handle), "read the size of a GPU's memory");
  return fmt::format("{}, {}, {} GiB", gpu_.name(), target(), bytes >> 30);
}

std::string GpuBackend::target() const { return fmt::format("sm_{}", gpu_.target_capability); }

std::shared_ptr<const Executable> GpuBackend::load(const Recipe& recipe) {
  return loaded_.get(describe(recipe), &recipe,
                     [&](Entry& entry) { return load_on_gpu(entry, gpu_, context_); });
}

void GpuBackend::preload(const EntryInfo& info) {
  loaded_.get(info, nullptr, [&](Entry& entry) { return load_on_gpu(entry, gpu_, context_); });
}

std::shared_ptr<Allocator> GpuBackend::default_allocator() { return allocator_; }

bool GpuBackend::reaches(const Tensor& tensor) {
  const ContextScope api(context_);
  if (!tensor.device().is_gpu()) {
    // Pinned memory, if the GPU sees it at the host's address.
    CUdeviceptr mapped = 0;
    return api->cuPointerGetAttribute(&mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                      address_of(tensor.data())) == CUDA_SUCCESS &&
           mapped == address_of(tensor.data());
  }
  const int peer = tensor.device().index();
  return is_managed(tensor.data()) || peers_.get(peer, peer, [&] {
    return connect_to(static_cast<GpuBackend&>(backend(peer)));
  });
}

bool GpuBackend::connect_to(GpuBackend& peer) {
  const ContextScope api(context_.handle);
  const RelaxedCapture relaxed;
  int possible = 0;
  check(api->cuDeviceCanAccessPeer(&possible, gpu_.handle, peer.gpu_.handle), "query peer access");
  if (possible == 0) return false;
  const CUresult result = api->cuCtxEnablePeerAccess(peer.context_.handle, 0);
  if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) check(result, "enable peer access");
  peer.allocator_->share_with(gpu_);
  return true;
}

void GpuBackend::refuse_during_capture(CUstream stream, std::string_view action) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream, &status), action);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE)
    fail<DeviceError>("could not {}: the stream is capturing a graph", action);
}

void GpuBackend::copy(void* to, const void* from, std::size_t bytes, bool on_device,
                      CUstream stream) {
  const ContextScope api(context_);
  const RelaxedCapture relaxed;
  if (!on_device) refuse_during_capture(stream, "copy to or from the host");
  check(api->cuMemcpyAsync(address_of(to), address_of(from), bytes, stream), "copy a tensor");
  if (!on_device) check(api->cuStreamSynchronize(stream), "finish the work before a copy");
}

void GpuBackend::fill(void* to, std::uint64_t bits, int element_size, std::size_t count,
                      CUstream stream) {
  const ContextScope api(context_);
  const CUdeviceptr start = address_of(to);
  const auto low = static_cast<std::uint32_t>(bits);
  const auto high = static_cast<std::uint32_t>(bits >> 32);
  const auto filled = [](CUresult result) { check(result, "fill a tensor"); };
  if (element_size == 1) return filled(api->cuMemsetD8Async(start, low, count, stream));
  if (element_size == 2) return filled(api->cuMemsetD16Async(start, low, count, stream));
  filled(api->cuMemsetD32Async(start, low, count * element_size / 4, stream));
  // The driver has no 64-bit fill, so the high halves are a column of a two-column matrix.
  if (element_size == 8 && high != low)
    filled(api->cuMemsetD2D32Async(start + 4, 8, high, 1, count, stream));
}

template <class T>
std::shared_ptr<T> GpuBackend::take_ownership(T* object, CUresult (*destroy)(T*)) const {
  return {object, [destroy, context = context_](T* owned) {
            if (!driver_is_usable()) return;
            const ContextScope scope(context);
            const RelaxedCapture relaxed;
            destroy(owned);
          }};
}

std::shared_ptr<CUstream_st> GpuBackend::create_stream(bool follows_default) {
  const ContextScope api(context_.handle);
  CUstream stream = nullptr;
  check(api->cuStreamCreate(&stream, follows_default ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING),
        "create a stream");
  return take_ownership(stream, api->cuStreamDestroy_v2);
}

std::shared_ptr<void> GpuBackend::record_event(CUstream stream) {
  const ContextScope api(context_);
  CUevent event = nullptr;
  check(api->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
  std::shared_ptr<void> owner = take_ownership(event, api->cuEventDestroy_v2);
  check(api->cuEventRecord(event, stream), "record an event");
  return owner;
}

void GpuBackend::wait_event(CUstream stream, void* event) {
  check(ContextScope(context_)->cuStreamWaitEvent(stream, static_cast<CUevent>(event), 0),
        "make a stream wait for an event");
}

void GpuBackend::synchronize_event(void* event) {
  const RelaxedCapture relaxed;
  check(ContextScope(context_)->cuEventSynchronize(static_cast<CUevent>(event)),
        "finish the work before an event");
}

void GpuBackend::synchronize_stream(CUstream stream) {
  const ContextScope api(context_);
  const RelaxedCapture relaxed;
  refuse_during_capture(stream, "wait for a stream");
  check(api->cuStreamSynchronize(stream), "finish a stream's work");
}

void GpuBackend::synchronize() {
  check(ContextScope(context_.handle)->cuCtxSynchronize(), "finish a GPU's work");
  if (is_green_context_on(gpu_.handle))
    check(driver().cuCtxSynchronize(), "finish a green context's work");
}

bool GpuBackend::is_in_other_context() const {
  CUcontext current = nullptr;
  CUdevice gpu = 0;
  driver().cuCtxGetCurrent(&current);
  return current != nullptr && current != context_.handle &&
         driver().cuCtxGetDevice(&gpu) == CUDA_SUCCESS && gpu == gpu_.handle &&
         !is_green_context_on(gpu);
}

bool GpuBackend::is_capturing(CUstream stream) {
  const ContextScope scope(context_);
  return cuda::is_capturing(stream);
}

Replay GpuBackend::capture(CUstream stream, const std::function<void()>& work) {
  check(ContextScope(context_)->cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED),
        "begin to capture a graph");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  const ContextScope api(context_);
  const RelaxedCapture relaxed;
  CUgraph graph = nullptr;
  const CUresult ended = api->cuStreamEndCapture(stream, &graph);
  const auto graph_owner = graph != nullptr ? take_ownership(graph, api->cuGraphDestroy) : nullptr;
  if (failure) std::rethrow_exception(failure);
  check(ended, "capture a graph");

  CUgraphExec executable = nullptr;
  check(api->cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
  return [owner = take_ownership(executable, api->cuGraphExecDestroy),
          context = context_](CUstream on) {
    check(ContextScope(context)->cuGraphLaunch(owner.get(), on), "replay a graph");
    static const std::string name = "a graph";
    note_launch(name);
  };
}

}  // namespace kiln::cuda

#include "runtime/devices/cuda/gpu_executable.h"

#include "compiler/interface.h"
#include "dsl/format.h"
#include "dsl/trace/launch/hoisting.h"
#include "runtime/devices/cuda/recent_launches.h"
#include "runtime/devices/cuda/tensor_map.h"
#include "runtime/support/log.h"

namespace kiln::cuda {
namespace {

/// The dynamic shared memory of a launch without PDL, which the code knows by its odd size. Code
/// that has all of the memory already never lets the next kernel start early.
int shared_bytes_without_pdl(const LaunchNeeds& needs, const Gpu& gpu) {
  const bool is_full =
      needs.shared_bytes != 0 &&
      needs.shared_bytes == gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  return needs.shared_bytes + (gpu.target_capability >= 90 && !is_full ? 1 : 0);
}

class GpuExecutable : public Executable {
 public:
  GpuExecutable(const EntryInfo& info, const Gpu& gpu, const Context& context, CUfunction function)
      : name_(info.kernel),
        context_(context),
        function_(function),
        needs_(info.needs),
        placeholder_(needs_.tensor_maps.empty() ? 0 : placeholder_in(context.handle)),
        num_threads_(32 * (info.num_warps + needs_.extra_warps)),
        shared_bytes_without_pdl_(shared_bytes_without_pdl(needs_, gpu)),
        has_pdl_(gpu.target_capability >= 90) {}

  void launch(const Launch& launch) const override {
    const ContextScope api(context_);
    std::array<void*, max_parameters + Hoisting::max_words + LaunchNeeds::max_tensor_maps>
        parameters;
    for (std::size_t i = 0; i < launch.words.size(); ++i) {
      parameters[i] = const_cast<std::uint64_t*>(&launch.words[i]);
    }
    std::array<CUtensorMap, LaunchNeeds::max_tensor_maps> maps;
    for (std::size_t i = 0; i < needs_.tensor_maps.size(); ++i) {
      check(encode(maps[i], needs_.tensor_maps[i], launch.words, placeholder_),
            "describe a tensor to", launch);
      parameters[launch.words.size() + i] = &maps[i];
    }
    const auto size = [&](std::size_t axis) {
      return static_cast<unsigned>(launch.grid.size[axis]);
    };
    std::array<CUlaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (launch.pdl && has_pdl_) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (needs_.clusters && size(1) != 1) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {1, size(1), 1};
    }
    const CUlaunchConfig config{
        size(0),
        size(1),
        size(2),
        num_threads_,
        1,
        1,
        static_cast<unsigned>(launch.pdl ? needs_.shared_bytes : shared_bytes_without_pdl_),
        launch.stream,
        attributes.data(),
        count};
    check(api->cuLaunchKernelEx(&config, function_, parameters.data(), nullptr), "launch", launch);
    note_launch(name_);
  }

 private:
  void check(CUresult result, std::string_view action, const Launch& launch) const {
    if (result == CUDA_SUCCESS) return;
    fail_with(result, fmt::format("{} the kernel '{}' at {}", action, name_,
                                  to_string(launch.grid.location)));
  }

  std::string name_;
  Context context_;
  CUfunction function_;
  LaunchNeeds needs_;
  CUdeviceptr placeholder_;
  unsigned num_threads_;
  int shared_bytes_without_pdl_;
  bool has_pdl_;
};

[[noreturn]] void refuse_ptx_version(const Entry& entry) {
  constexpr std::string_view directive = ".version ";
  const std::size_t start = entry.code.find(directive) + directive.size();
  const std::string ptx = entry.code.substr(start, entry.code.find('\n', start) - start);
  // PTX 8.x came with CUDA 12.x, except that 8.5 served two releases.
  const int major = ptx.front() - '0';
  const int minor = ptx.back() - '0' + (major == 8 && ptx.back() > '5' ? 1 : 0);
  fail<DeviceError>(
      "the kernel '{}' is PTX {} for {}, which needs a driver for CUDA {}.{}, but this one is for "
      "CUDA {}; update the NVIDIA driver",
      entry.info.kernel, ptx, entry.info.target, major + 4, minor, version_name(driver().version));
}

[[noreturn]] void refuse_ptx(const Entry& entry, CUresult result, std::string_view log) {
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) refuse_ptx_version(entry);
  const std::string& kernel = entry.info.kernel;
  if (result != CUDA_ERROR_INVALID_PTX)
    fail_with(result, fmt::format("compile the PTX of the kernel '{}' ({})", kernel, log));
  if (entry.code.find(user_ptx_begin) != std::string::npos) {
    throw KernelError(
        kernel, fmt::format("the driver refuses the kernel '{}', which has inline_ptx, for {}: {}",
                            kernel, entry.info.target, log));
  }
  fail<InternalError>(
      "the driver for CUDA {} refuses the PTX of {}, from the compiler's build {}: {}",
      version_name(driver().version), entry.info.to_string(), entry.info.build_id, log);
}

std::string assemble(const Entry& entry) {
  const Driver& api = driver();
  std::array<char, 2048> log{};
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                     CU_JIT_GENERATE_LINE_INFO};
  const auto number = [](std::uintptr_t value) { return reinterpret_cast<void*>(value); };
  std::array values{static_cast<void*>(log.data()), number(log.size() - 1),
                    number(entry.info.line_info ? 1 : 0)};

  CUlinkState state = nullptr;
  check(api.cuLinkCreate_v2(options.size(), options.data(), values.data(), &state),
        "start the driver's compiler");
  const std::unique_ptr<CUlinkState_st, CUresult (*)(CUlinkState)> owner(state, api.cuLinkDestroy);
  void* cubin = nullptr;
  std::size_t size = 0;
  CUresult result =
      api.cuLinkAddData_v2(state, CU_JIT_INPUT_PTX, const_cast<char*>(entry.code.c_str()),
                           entry.code.size() + 1, entry.info.symbol.c_str(), 0, nullptr, nullptr);
  if (result == CUDA_SUCCESS) result = api.cuLinkComplete(state, &cubin, &size);
  if (result != CUDA_SUCCESS) refuse_ptx(entry, result, log.data());
  return {static_cast<const char*>(cubin), size};
}

/// `assemble` compiles for separate linking, which serialises `wgmma`. This way gives no cubin, so
/// it is the driver's own cache that keeps one. Unlike modules, libraries compile in parallel.
CUfunction load_ptx(const Entry& entry) {
  const Driver& api = driver();
  const Stopwatch stopwatch;
  CUlibrary library = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUresult result =
      api.cuLibraryLoadData(&library, entry.code.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (result == CUDA_SUCCESS) result = api.cuLibraryGetModule(&module, library);
  if (result == CUDA_SUCCESS)
    result = api.cuModuleGetFunction(&function, module, entry.info.symbol.c_str());
  if (result != CUDA_SUCCESS) {
    assemble(entry);  // It has the log of what is wrong.
    refuse_ptx(entry, result, "it could not be loaded");
  }
  log_event("assemble", stopwatch.milliseconds(), entry.info.to_string(),
            "the driver caches this cubin itself");
  return function;
}

}  // namespace

Loaded load_on_gpu(Entry& entry, const Gpu& gpu, const Context& context) {
  const ContextScope api(context.handle);
  const RelaxedCapture relaxed;
  CUfunction function = nullptr;
  const auto load = [&](const std::string& cubin) {
    CUmodule module = nullptr;
    CUresult result = api->cuModuleLoadData(&module, cubin.data());
    if (result == CUDA_SUCCESS)
      result = api->cuModuleGetFunction(&function, module, entry.info.symbol.c_str());
    if (is_device_failure(result))
      fail_with(result, fmt::format("load the kernel '{}'", entry.info.kernel));
    return result;
  };

  const bool lacks_cubin = entry.cubin.empty() || load(entry.cubin) != CUDA_SUCCESS;
  const bool assembles = lacks_cubin && !entry.is_for_one_chip();
  // The driver assembles for the GPU itself, which is newer than the target under KILN_MAX_ARCH.
  const bool keeps_cubin = assembles && gpu.capability == gpu.target_capability;
  if (lacks_cubin && !assembles) function = load_ptx(entry);
  if (assembles) {
    const char* reason =
        entry.cubin.empty() ? "has no cubin" : "has a cubin that this driver refuses";
    if (settings().frozen) {
      refuse_to_compile(entry.info,
                        fmt::format("{}, and the cache is frozen; preload it before freezing, or "
                                    "warm it where there is a ptxas no newer than the driver",
                                    reason));
    }
    const Stopwatch stopwatch;
    std::string cubin = assemble(entry);
    log_event("assemble", stopwatch.milliseconds(), entry.info.to_string(),
              fmt::format("its entry {}", reason));
    check(load(cubin), fmt::format("load the kernel '{}'", entry.info.kernel));
    if (keeps_cubin) entry.cubin = std::move(cubin);
  }
  if (keeps_cubin) {
    const auto attribute = [&](CUfunction_attribute which) {
      int value = 0;
      check(api->cuFuncGetAttribute(&value, which, function), "read a property of a kernel");
      return value;
    };
    entry.info.resources = {
        attribute(CU_FUNC_ATTRIBUTE_NUM_REGS),
        attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + entry.info.needs.shared_bytes,
        attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)};
  }
  if (entry.info.needs.shared_bytes != 0) {
    const int bytes = shared_bytes_without_pdl(entry.info.needs, gpu);
    check(api->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes),
          fmt::format("give the kernel '{}' {} bytes of shared memory", entry.info.kernel, bytes));
  }
  if (entry.info.needs.clusters) {
    check(api->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
          fmt::format("let the kernel '{}' run in large clusters", entry.info.kernel));
  }
  return {std::make_shared<GpuExecutable>(entry.info, gpu, context, function), keeps_cubin};
}

}  // namespace kiln::cuda

#include "runtime/cuda/gpu_executable.h"

#include "dsl/format.h"
#include "runtime/cuda/recent_launches.h"
#include "runtime/cuda/tensor_map.h"
#include "runtime/log.h"

namespace kiln::cuda {
namespace {

class GpuExecutable : public Executable {
 public:
  GpuExecutable(const EntryInfo& info, const Gpu& gpu, CUcontext context, CUfunction function)
      : name_(info.kernel),
        context_(context),
        function_(function),
        needs_(info.needs),
        placeholder_(needs_.tensor_maps.empty() ? 0 : placeholder_in(context)),
        num_threads_(32 * (info.num_warps + needs_.extra_warps)),
        has_pdl_(gpu.target_capability >= 90) {}

  void launch(const Launch& launch) const override {
    const ContextScope api(context_);
    std::array<void*, max_parameters + LaunchNeeds::max_tensor_maps> parameters;
    for (std::size_t i = 0; i < launch.words.size(); ++i) {
      parameters[i] = const_cast<std::uint64_t*>(&launch.words[i]);
    }
    std::array<CUtensorMap, LaunchNeeds::max_tensor_maps> maps;
    for (std::size_t i = 0; i < needs_.tensor_maps.size(); ++i) {
      check(encode(maps[i], needs_.tensor_maps[i], launch.words, placeholder_),
            "describe a tensor to", launch);
      parameters[launch.words.size() + i] = &maps[i];
    }
    CUlaunchAttribute pdl{};
    pdl.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    pdl.value.programmaticStreamSerializationAllowed = 1;
    const auto size = [&](std::size_t axis) {
      return static_cast<unsigned>(launch.grid.size[axis]);
    };
    const CUlaunchConfig config{size(0),
                                size(1),
                                size(2),
                                num_threads_,
                                1,
                                1,
                                static_cast<unsigned>(needs_.shared_bytes),
                                launch.stream,
                                &pdl,
                                launch.pdl && has_pdl_ ? 1U : 0U};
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
  CUcontext context_;
  CUfunction function_;
  LaunchNeeds needs_;
  CUdeviceptr placeholder_;
  unsigned num_threads_;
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
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) refuse_ptx_version(entry);
  if (result != CUDA_SUCCESS) {
    fail_with(result, fmt::format("compile the PTX of the kernel '{}' ({})", entry.info.kernel,
                                  log.data()));
  }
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
  check(result, fmt::format("compile the PTX of the kernel '{}'", entry.info.kernel));
  log_event("assemble", stopwatch.milliseconds(), entry.info.to_string(),
            "the driver caches this cubin itself");
  return function;
}

}  // namespace

Loaded load_on_gpu(Entry& entry, const Gpu& gpu, CUcontext context) {
  const ContextScope api(context);
  const RelaxedCapture relaxed;
  CUfunction function = nullptr;
  const auto load = [&] {
    CUmodule module = nullptr;
    CUresult result = api->cuModuleLoadData(&module, entry.cubin.data());
    if (result == CUDA_SUCCESS)
      result = api->cuModuleGetFunction(&function, module, entry.info.symbol.c_str());
    if (is_device_failure(result))
      fail_with(result, fmt::format("load the kernel '{}'", entry.info.kernel));
    return result;
  };

  const bool lacks_cubin = entry.cubin.empty() || load() != CUDA_SUCCESS;
  const bool assembles = lacks_cubin && !entry.is_for_one_chip();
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
    entry.cubin = assemble(entry);
    log_event("assemble", stopwatch.milliseconds(), entry.info.to_string(),
              fmt::format("its entry {}", reason));
    check(load(), fmt::format("load the kernel '{}'", entry.info.kernel));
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
  if (const int bytes = entry.info.needs.shared_bytes; bytes != 0) {
    check(api->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes),
          fmt::format("give the kernel '{}' {} bytes of shared memory", entry.info.kernel, bytes));
  }
  return {std::make_shared<GpuExecutable>(entry.info, gpu, context, function), assembles};
}

}  // namespace kiln::cuda

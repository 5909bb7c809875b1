// CUDA code that is not Kiln's, for the tests of how the two get along.
#pragma once

#include <dlfcn.h>

#include "runtime/devices/cuda/driver.h"
#include "tests/support/testing.h"

#define DRIVER(name, ...)                                                                    \
  REQUIRE(reinterpret_cast<decltype(&name)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))( \
              __VA_ARGS__) == CUDA_SUCCESS)

namespace kiln::test {

inline CUcontext primary_context() {
  CUcontext context = nullptr;
  REQUIRE(cuda::driver().cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
  return context;
}

inline bool has_pdl() {
  return default_device().is_gpu() && std::stoi(default_device().target().substr(3)) >= 90;
}

/// A kernel in PTX, with two pointers that are in the registers `a` and `b`.
class ForeignKernel {
 public:
  explicit ForeignKernel(std::string body) {
    for (std::size_t at = 0; !has_pdl() && (at = body.find("griddep", at)) != std::string::npos;
         at += 3)
      body.insert(at, "//");
    const std::string ptx = std::string(".version 7.8\n.target ") +
                            (has_pdl() ? "sm_90" : "sm_75") + R"(
      .address_size 64
      .entry foreign(.param .u64 first, .param .u64 second) {
        .reg .u64 a, b;
        ld.param.u64 a, [first];
        ld.param.u64 b, [second];)" +
                            body + "\n}";
    const cuda::ContextScope scope(context_);
    CUmodule module = nullptr;
    DRIVER(cuModuleLoadData, &module, ptx.c_str());
    DRIVER(cuModuleGetFunction, &function_, module, "foreign");
  }

  struct Options {
    unsigned blocks = 1;
    unsigned threads = 1;
    bool pdl = false;
  };

  void launch(CUstream stream, const Tensor& a, const Tensor& b, Options options) const {
    std::array addresses{a.data(), b.data()};
    std::array<void*, 2> parameters{static_cast<void*>(addresses.data()),
                                    static_cast<void*>(&addresses[1])};
    CUlaunchAttribute pdl{};
    pdl.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    pdl.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{options.blocks,
                                1,
                                1,
                                options.threads,
                                1,
                                1,
                                0,
                                stream,
                                &pdl,
                                options.pdl && has_pdl() ? 1U : 0U};
    cuda::check(cuda::ContextScope(context_)->cuLaunchKernelEx(&config, function_,
                                                               parameters.data(), nullptr),
                "launch a foreign kernel");
  }

 private:
  CUcontext context_ = primary_context();
  CUfunction function_ = nullptr;
};

}  // namespace kiln::test

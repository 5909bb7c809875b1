// Kiln's latencies in a process of their own, as JSON for bench.py.
//
//   kiln-latency compile   the first kernel after CUDA start-up, then further variants (ms)
//   kiln-latency launch    host time of a cached launch beside the driver's own (us)
//   kiln-latency adamw N...  wall time of an f32 AdamW step over tensors of these sizes (us)
#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>

using namespace kiln;

namespace {

KILN_KERNEL(swiglu, Ptr gate, Ptr up, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto g = cast(load(gate + offsets, mask), f32);
  store(y + offsets, g * sigmoid(g) * load(up + offsets, mask), mask);
}

constexpr std::int64_t n = 4096;

struct Problem {
  explicit Problem(DType dtype)
      : gate(Tensor::full({n}, 20, dtype)),
        up(Tensor::full({n}, 2, dtype)),
        y(Tensor::zeros({n}, dtype)) {
    y.device().synchronize();
  }

  void check() const {
    if (y.to_vector<double>() != std::vector<double>(n, 40)) throw Error("the result is wrong");
  }

  Tensor gate, up, y;
};

template <class Unit, class Work>
double time_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, Unit>(std::chrono::steady_clock::now() - start).count();
}

double call_to_result(DType dtype, int block_size) {
  const Problem problem(dtype);
  const double milliseconds = time_of<std::milli>([&] {
    swiglu[cdiv(n, block_size)](problem.gate, problem.up, problem.y, n, block_size);
    problem.y.device().synchronize();
  });
  problem.check();
  return milliseconds;
}

bool compiler_is_loaded() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("libkiln_compiler") != std::string::npos) return true;
  }
  return false;
}

void measure_compiles() {
  const double first = call_to_result(bf16, 1024);
  std::vector<double> further;
  for (const DType dtype : {f16, f32}) {
    for (const int block_size : {512, 1024, 2048})
      further.push_back(call_to_result(dtype, block_size));
  }
  fmt::print(R"({{"first_ms": {}, "further_ms": [{}], "compiler_loaded": {}}})", first,
             fmt::join(further, ", "), compiler_is_loaded());
}

template <class Function, class... Arguments>
void call_driver(Function* function, Arguments... arguments) {
  if (function(arguments...) != CUDA_SUCCESS) throw Error("a driver call failed");
}

#define DRIVER(name) \
  reinterpret_cast<decltype(&name)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

void measure_launches() {
  const Problem problem(bf16);
  const Stream stream = Stream::create();
  CUcontext context = nullptr;
  call_driver(DRIVER(cuDevicePrimaryCtxRetain), &context, 0);
  const auto set_context = DRIVER(cuCtxSetCurrent);
  call_driver(set_context, context);

  const std::string ptx =
      swiglu.emit({{bf16, bf16, bf16, {}, 1024}, default_device().target()}, Stage::assembly);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  call_driver(DRIVER(cuModuleLoadData), &module, ptx.c_str());
  call_driver(DRIVER(cuModuleGetFunction), &function, module, "kiln_swiglu");
  std::array data{problem.gate.data(), problem.up.data(), problem.y.data()};
  std::int64_t count = n;
  std::array<void*, 4> parameters{static_cast<void*>(data.data()), static_cast<void*>(&data[1]),
                                  static_cast<void*>(&data[2]), &count};

  const auto bare = [&, launch = DRIVER(cuLaunchKernel)] {
    call_driver(launch, function, n / 1024, 1, 1, 128, 1, 1, 0, stream.handle(), parameters.data(),
                nullptr);
  };
  const auto with_kiln = [&](bool pdl) {
    return [&, pdl] {
      swiglu[n / 1024].stream(stream).pdl(pdl)(problem.gate, problem.up, problem.y, n, 1024);
    };
  };
  const StreamGuard guard(stream);
  const ops::Norm norm{.weight = problem.up};
  const std::map<std::string, std::function<void()>> contenders{
      {"driver_us", bare},
      {"kiln_us", with_kiln(true)},
      {"kiln_no_pdl_us", with_kiln(false)},
      {"kiln_no_context_us", with_kiln(true)},
      {"kiln_operator_us", [&] { ops::rms_norm(problem.gate, norm); }}};

  // Batches are short enough that the queue never fills, and take turns so that drift is shared.
  constexpr int batch = 100;
  std::map<std::string, std::vector<double>> samples;
  for (int round = 0; round < 301; ++round) {
    for (const auto& [name, launch] : contenders) {
      call_driver(set_context, name == "kiln_no_context_us" ? nullptr : context);
      const double microseconds = time_of<std::micro>([&] {
        for (int i = 0; i < batch; ++i) launch();
      });
      samples[name].push_back(microseconds / batch);
      stream.synchronize();
    }
  }
  problem.check();
  std::vector<std::string> fields;
  for (auto& [name, times] : samples) {
    std::ranges::sort(times);
    fields.push_back(fmt::format(R"("{}": {})", name, times[times.size() / 2]));
  }
  fmt::print("{{{}}}", fmt::join(fields, ", "));
}

void measure_adamw(std::span<char*> sizes) {
  const auto filled = [&](double value) {
    std::vector<Tensor> tensors;
    for (const char* size : sizes) tensors.push_back(Tensor::full({std::stoll(size)}, value, f32));
    return TensorList(std::move(tensors));
  };
  const TensorList weights = filled(1), means = filled(0), variances = filled(0), grads = filled(3);
  constexpr int batch = 20;
  constexpr double rate = 1e-3;
  int step = 0;
  std::array<double, 9> times{};
  for (double& time : times) {
    time = time_of<std::micro>([&] {
      for (int i = 0; i < batch; ++i) {
        ops::adamw.into(weights, means, variances)(weights, means, variances, grads, ++step, rate);
      }
      default_device().synchronize();
    });
  }
  // With a constant gradient, each step moves a weight by the rate, and decays it.
  double want = 1;
  for (int i = 0; i < step; ++i) want -= rate * (1 + 0.01 * want);
  for (const Tensor& weight : weights.tensors()) {
    if (std::abs(weight.select(0, weight.numel() - 1).item<double>() - want) > 1e-4)
      throw Error("the result is wrong");
  }
  std::ranges::sort(times);
  fmt::print("{}", times[times.size() / 2] / batch);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::string_view mode = argc >= 2 ? argv[1] : "";
    if (argc > 2 ? mode != "adamw" : mode != "compile" && mode != "launch")
      throw Error("usage: kiln-latency compile | launch | adamw N...");
    if (!default_device().is_gpu()) throw Error("kiln-latency needs a GPU");
    mode == "compile"  ? measure_compiles()
    : mode == "launch" ? measure_launches()
                       : measure_adamw({argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

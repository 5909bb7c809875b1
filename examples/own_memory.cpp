// Kiln inside an existing CUDA program: its memory, its stream, its graph capture.
//
//   nvcc -std=c++20 own_memory.cpp $(pkg-config --cflags --libs-only-L --libs-only-l kiln)
#include <cuda_runtime.h>
#include <kiln/kiln.h>

#include <iostream>
#include <stdexcept>
#include <vector>

using namespace kiln;

KILN_KERNEL(scale, Ptr x, Index n, Scalar factor, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(x + offsets, load(x + offsets, mask) * factor, mask);
}

static void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

int main() {
  if (!default_device().is_gpu()) {
    std::cout << "This example needs a GPU.\n";
    return 77;
  }
  constexpr int n = 1000;
  std::vector<float> host(n, -1);
  const std::size_t bytes = n * sizeof(float);
  float* memory = nullptr;
  cudaStream_t stream = nullptr;
  check(cudaMalloc(&memory, bytes));
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMemcpyAsync(memory, host.data(), bytes, cudaMemcpyHostToDevice, stream));

  const Tensor x = Tensor::borrow(memory, {n}, f32);
  scale[cdiv(n, 256)].stream(stream)(x, n, 8.0, 256);

  // A guard sends the library's operators to the stream too, here while it is captured.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  {
    const StreamGuard guard(stream);
    ops::leaky_relu_(x, 0.5);
  }
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&replay, graph));
  check(cudaGraphLaunch(replay, stream));
  check(cudaGraphLaunch(replay, stream));

  check(cudaMemcpyAsync(host.data(), memory, bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  std::cout << host.back() << '\n';
  return host == std::vector<float>(n, -2) ? 0 : 1;
}

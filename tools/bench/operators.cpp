// The library's formulas and the block-style examples, behind a C function for bench.py.
#include <string>
#include <vector>

#include "examples/block_kernels.h"
#include "kernels/formula/sample_arguments.h"

using namespace kiln;

/// As in bridge.py.
struct BenchTensor {
  const void* data;
  const char* dtype;
  bool on_gpu;
  std::size_t rank;
  const std::int64_t* shape;
  const std::int64_t* strides;
};

namespace {

std::vector<Tensor> borrow(std::span<const BenchTensor> given) {
  std::vector<Tensor> tensors;
  for (const BenchTensor& tensor : given) {
    tensors.push_back(Tensor::borrow(
        tensor.data, std::span(tensor.shape, tensor.rank), std::span(tensor.strides, tensor.rank),
        DType::parse(tensor.dtype), tensor.on_gpu ? Device::cuda() : Device::cpu()));
  }
  return tensors;
}

void run_block_kernel(const std::string& name, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& outputs) {
  const Tensor& y = outputs[0];
  if (name == block::block_silu_mul_rows.name())
    return block::block_silu_mul_rows[y.size(0)](inputs[0], y, y.size(1),
                                                 next_power_of_2(y.size(1)));
  std::vector<Argument> arguments(inputs.begin(), inputs.end());
  arguments.insert(arguments.end(), outputs.begin(), outputs.end());
  arguments.insert(arguments.end(), {y.numel(), 2048});
  find_kernel(name).launch(cdiv(y.numel(), 2048), arguments);
}

/// Scalars take their defaults. A backward computes as many of its gradients as it has outputs for.
void run_formula(const std::string& name, const std::vector<Tensor>& inputs,
                 const std::vector<Tensor>& outputs) {
  const Formula& forward = find_formula(name.substr(0, name.find('.')));
  FormulaOptions options{outputs};
  if (name != forward.name()) {
    options.only.emplace();
    for (std::size_t i = 0; i < outputs.size(); ++i)
      options.only->push_back(forward.definition().parameters[i].name);
  }
  find_formula(name).call(SampleArguments(forward, {}, inputs[0].dtype()).with(inputs), options);
}

}  // namespace

/// Returns an error message, or null.
extern "C" const char* kiln_bench_run(const char* name, const BenchTensor* tensors,
                                      std::size_t num_inputs, std::size_t num_outputs,
                                      CUstream_st* stream, bool pdl) {
  static std::string message;
  try {
    if (Settings changed = settings(); std::exchange(changed.pdl, pdl) != pdl) configure(changed);
    const StreamGuard guard(stream);
    const auto run = std::string_view(name).starts_with("block_") ? run_block_kernel : run_formula;
    run(name, borrow({tensors, num_inputs}), borrow({tensors + num_inputs, num_outputs}));
    return nullptr;
  } catch (const Error& error) {
    message = error.what();
    return message.c_str();
  }
}

#include <kiln/maths.h>

#include <algorithm>

#include "runtime/formula/kernel_parameters.h"
#include "runtime/formula/kernels.h"

namespace kiln {
namespace {

using Kind = Parameter::Kind;

void trace_dense(const Formula::State& formula, KernelArguments arguments) {
  const Value start = arguments.index();
  const Value n = arguments.index();
  arguments.skip_others();
  const std::int64_t block_size = arguments.constant();

  const Value lanes = arange(0, block_size, formula.definition.location);
  const Value offsets = program_id(0) * block_size + lanes;
  const Value mask = (offsets >= start) & (offsets < n);
  std::vector<Value> inputs;
  std::vector<DType> dtypes;
  for (std::size_t i = 0; i < num_tensors(formula); ++i) {
    const Ptr tensor = arguments.tensor(i);
    if (i < formula.inputs.size()) {
      inputs.push_back(load(tensor + offsets, mask));
    } else if (tensor.present()) {
      dtypes.push_back(tensor.dtype());
    }
  }
  const FastMath fast(allows_fast_math(dtypes));
  for (std::size_t i = inputs.size(); const Value& output : arguments.evaluate(inputs)) {
    if (const Ptr tensor = arguments.tensor(i++); tensor.present())
      store(tensor + offsets, output, mask);
  }
}

}  // namespace

bool allows_fast_math(std::span<const DType> outputs) {
  return std::ranges::all_of(outputs,
                             [](DType dtype) { return dtype.is_float() && dtype.size() <= 2; });
}

KernelDefinition define_dense_kernel(const Formula::State& formula) {
  KernelSignature signature(formula);
  signature.add("start", Kind::index);
  signature.add("n", Kind::index);
  signature.add_others();
  signature.add("BLOCK_SIZE", Kind::integer);
  const auto body = [&formula](std::span<const Binding> bindings, std::span<const Value> values) {
    trace_dense(formula, {formula, bindings, values});
  };
  return {formula.definition.name, signature.parameters, body, formula.definition.location};
}

}  // namespace kiln

// The schedule for tensors that all lie in one order with no gaps.
#include <kiln/intrinsics.h>
#include <kiln/maths.h>

#include <algorithm>
#include <list>

#include "dsl/ops/scheduling.h"
#include "kernels/schedules/parameters.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

using std::int64_t;

/// The first `element_index` is a multiple of this, so that neighbours share their random words.
constexpr int64_t index_step = 4;

template <class Side>
struct DenseBlock {
  Side::Index start{};
  Side::Index n{};
  int64_t block_size = formula_block_size;

  void describe(auto& field, const Formula::State&) {
    field.index({"start"}, start);
    field.index({"n"}, n);
    field.others();
    field.constant("BLOCK_SIZE", block_size);
  }
};

void trace_dense(const KernelArguments& arguments, const DenseBlock<InTrace>& block) {
  const Formula::State& formula = arguments.formula;
  if (formula.definition.reduces) {
    require(
        !arguments.formula.summary(arguments.formula_bindings()).reduces,
        fmt::format(
            "'{0}' is an operator that reduces, whose calls choose their kernels; `kiln cache warm "
            "{0}` compiles its generic ones, and KILN_RECORD=FILE records those of a run",
            formula.definition.name),
        formula.definition.location);
  }
  shift_vectors();
  const Value lanes = arange(0, block.block_size, formula.definition.location);
  const Value offsets = program_id(0) * block.block_size + lanes;
  const Value mask = (offsets >= block.start) & (offsets < block.n);
  std::vector<Value> inputs;
  for (std::size_t i = 0; i < formula.inputs.size(); ++i) {
    const Value origin =
        formula.is_index(i) ? multiple_of(arguments.origin(i), index_step) : arguments.origin(i);
    inputs.push_back(origin.defined() ? arguments.read(i, origin + offsets, mask) : Value());
  }
  const FastMath fast(arguments.has_narrow_outputs());
  for (std::size_t i = inputs.size(); const Value& output : arguments.evaluate(inputs)) {
    if (const Ptr tensor = arguments.tensor(i++); tensor.present())
      store(tensor + offsets, output, mask);
  }
}

bool is_dense(const FormulaLaunch& launch) {
  bool dense = launch.walk.size() == 1 && launch.step == 0;
  for (std::size_t i = 0; i < launch.tensors.size(); ++i)
    dense = dense && (launch.tensors[i] == nullptr || launch.walk[0].strides[i] == 1);
  return dense &&
         (!launch.formula.definition.is_indexed ||
          first_index_of(*launch.tensors[launch.formula.inputs.size() - 1]) % index_step == 0);
}

/// How many elements after an aligned address the first output starts.
int64_t misalignment_of(const FormulaLaunch& launch) {
  const Tensor& output = **std::ranges::find_if(
      span_of(launch.tensors).subspan(launch.formula.inputs.size()), std::identity());
  return static_cast<int64_t>(address_of(output) % 16) / output.dtype().size();
}

void launch_dense(const FormulaLaunch& launch) {
  // From the aligned address before an output on, with those lanes masked, its vectors and those of
  // any tensor that is offset alike need no shifting.
  const int64_t start = launch.formula.definition.is_indexed ? 0 : misalignment_of(launch);
  DenseBlock<OnHost> block{start, start + launch.walk[0].size};
  std::list<Tensor> views;
  Few<const Tensor*> tensors = launch.tensors;
  for (const Tensor*& tensor : tensors) {
    if (tensor != nullptr && start != 0)
      tensor = &views.emplace_back(TensorAccess::view(*tensor, -start, {block.n}, {1}));
  }
  launch_scheduled(launch, dense_schedule, span_of(tensors), block,
                   cdiv(block.n, formula_block_size));
}

KernelDefinition define_dense(Formula::State& formula) {
  return define_scheduled(formula, dense_schedule, &trace_dense);
}

}  // namespace

constinit const Schedule dense_schedule{"", &is_dense, &define_dense, &launch_dense};

}  // namespace kiln

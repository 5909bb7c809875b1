#include "kernels/schedules/lists.h"

#include <kiln/loop.h>
#include <kiln/maths.h>
#include <kiln/reductions.h>

#include <algorithm>

#include "dsl/ops/scheduling.h"
#include "kernels/schedules/parameters.h"

namespace kiln {
namespace {

/// The kernel has a list for each of the formula's tensors, then a pointer for each input, and then
/// the scalars and constants. An input is given in one of the two ways at most.
void trace_lists(Formula::State& formula, std::span<const Binding> given_bindings,
                 std::span<const Value> values) {
  const std::size_t num_inputs = formula.inputs.size();
  const std::span<const Value> lists = values.first(num_tensors(formula));
  const auto leader = std::ranges::find_if(lists, &Value::defined);
  require(leader != lists.end(), "at least one argument must be a TensorList");
  shift_vectors();
  const ListChunk chunk(*leader);
  const DisjointLanes disjoint;  // A call refuses outputs that overlap in part.

  std::vector<Binding> bindings(given_bindings.begin(), given_bindings.end());
  std::vector<Value> inputs;
  for (std::size_t i = 0; i < num_inputs; ++i) {
    const std::size_t single = lists.size() + i;
    if (formula.is_index(i)) {
      inputs.push_back(chunk.tensor * indices_per_tensor + chunk.offsets);
    } else if (values[single].defined()) {
      inputs.push_back(full({formula_block_size}, load(values[single]), values[single].dtype()));
      bindings[i] = bindings[single];
    } else {
      inputs.push_back(lists[i].defined() ? load(chunk.in(lists[i]), chunk.mask) : Value());
    }
  }
  KernelArguments arguments(formula, bindings, values);
  Value unused;
  for (std::size_t i = 0; i < num_inputs; ++i) arguments.pointer("", unused);
  arguments.others();
  const FastMath fast(arguments.has_narrow_outputs());
  for (std::size_t i = num_inputs; const Value& output : arguments.evaluate(inputs)) {
    if (const Value& list = lists[i++]; list.defined()) store(chunk.in(list), output, chunk.mask);
  }
}

}  // namespace

// Tensor t has the programs from `before[t] / block + t` on. That leaves it enough of them, and the
// table need not know the size of a block.
std::int64_t count_chunks(const TensorList& list) {
  return list.numel() / formula_block_size + std::ssize(list);
}

ListChunk::ListChunk(const Ptr& table) {
  const PtrList list(table);
  const Value count = list.size();
  const Value before = pointer_cast(table, i64) + (1 + 2 * count);
  const auto first_program = [&](const Value& number) {
    return load(before + number) / formula_block_size + number;
  };
  // Each load of a search waits for the last, so a warp tries as many tensors at once as it can.
  constexpr int ways = 32;
  Var low = zeros({}, i64);
  Var span = count;
  while_loop([&] { return span > 1; },
             [&] {
               span = (span + (ways - 1)) / ways;
               const Value tried = minimum(low + arange(0, ways) * span, count - 1);
               const Value begun = where(first_program(tried) <= program_id(0), tried, 0);
               low = cast(max(cast(begun, i32), 0), i64);
             });
  tensor = low;
  offsets =
      (program_id(0) - first_program(tensor)) * formula_block_size + arange(0, formula_block_size);
  mask = offsets < list.numel(tensor);
}

KernelDefinition define_list_kernel(Formula::State& formula) {
  if (std::cmp_greater(num_tensors(formula) + formula.definition.parameters.size(), max_parameters))
    formula.fail("its {} inputs and outputs are too many for a call on lists",
                 num_tensors(formula));
  KernelSignature signature(formula);
  for (Parameter& parameter : signature.parameters)
    parameter = {.name = parameter.name, .kind = Parameter::Kind::pointer, .is_list = true};
  for (std::size_t i = 0; i < formula.inputs.size(); ++i)
    signature.pointer(("one_" + formula.input_name(i)).c_str(), nullptr);
  signature.others();
  return {formula.definition.name + ".lists", signature.parameters,
          std::bind_front(trace_lists, std::ref(formula)), formula.definition.location};
}

void launch_on_lists(Formula::State& formula, std::span<const Argument> arguments,
                     std::span<const TensorList* const> outputs) {
  const auto input = [&](std::size_t i) {
    return formula.is_index(i) ? nullptr : arguments[formula.inputs[i]];
  };
  Argument no_list = nullptr;
  no_list.is_list = true;
  ArgumentList all;
  for (std::size_t i = 0; i < formula.inputs.size(); ++i)
    all.push_back(input(i).is_list ? input(i) : no_list);
  for (const TensorList* output : outputs) all.push_back(output != nullptr ? *output : no_list);
  for (std::size_t i = 0; i < formula.inputs.size(); ++i)
    all.push_back(input(i).is_list ? nullptr : input(i));
  for (const int position : formula.others) all.push_back(arguments[position]);

  const TensorList& leader = **std::ranges::find_if(outputs, std::identity());
  // Each thread searches for its tensor, so threads are few.
  LaunchOptions options;
  options.num_warps = 4;
  formula.list_kernel().launch(Grid(count_chunks(leader), 1, 1, formula.definition.location),
                               span_of(all), options);
}

}  // namespace kiln

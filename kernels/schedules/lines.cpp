// The schedule for strides on the `cpu` device. A program loops over lines, along which each tensor
// is contiguous or repeats one element, and so takes a line's number apart only once.
#include <kiln/loop.h>
#include <kiln/maths.h>

#include <algorithm>

#include "kernels/schedules/strided.h"

namespace kiln {
namespace {

using std::int64_t;

/// A longer line is cut into pieces. The masked-off end of a piece costs nothing.
constexpr int piece_length = 8192;
constexpr int64_t shortest_line = 12;
constexpr int64_t elements_per_program = 1 << 15;

template <class Side>
struct LinesBlock {
  /// Lines that are `period` apart add to the same sums. A program takes `share` of those in
  /// sequence, or one more if its slice is among the first `longer`.
  Side::Index period{};
  Side::Index share{};
  Side::Index longer{};
  std::array<typename Side::Index, max_walk_rank> sizes{};
  Few<std::array<typename Side::Index, max_walk_rank>> strides;
  int rank = 0;
  bool fast = false;
  /// Each is `run`, `repeat` or `summed`.
  Few<Access> access;

  void describe(auto& field, const Formula::State& formula) {
    const auto max_rank = static_cast<std::size_t>(max_strided_rank(formula));
    field.index({"period"}, period);
    field.index({"share"}, share);
    field.index({"longer"}, longer);
    for (std::size_t dim = 0; dim < max_rank; ++dim) field.index({"size", dim}, sizes[dim]);
    describe_strides(field, formula, strides, 1, max_rank);
    field.others();
    field.constant("RANK", rank);
    field.constant("FAST", fast);
    field.per_tensor("ACCESS", access);
  }
};

void trace_lines(const KernelArguments& arguments, const LinesBlock<InTrace>& block) {
  require(block.rank >= 1 && block.rank <= max_strided_rank(arguments.formula),
          "RANK has a value that no call of the formula uses");
  const FastMath fast(block.fast);
  const DisjointLanes disjoint;  // A call refuses outputs that overlap in part.
  const Value pieces = cdiv(block.sizes[0], piece_length);
  const Value number = program_id(0) / pieces;
  const Value columns = program_id(0) % pieces * piece_length + arange(0, piece_length);
  const Value mask = columns < block.sizes[0];
  const auto start_of = [&](const Value& slice) {
    return (slice * block.share + minimum(slice, block.longer)) * block.period +
           number % block.period;
  };
  const Value first = start_of(number / block.period);
  for (const Value line : range(first, start_of(number / block.period + 1), block.period)) {
    const auto places = [&](std::size_t tensor) {
      Value start = arguments.origin(tensor);
      if (block.access[tensor] == Access::summed) return start + number * block.sizes[0] + columns;
      Value rest = line;
      for (int dim = 1; dim < block.rank; ++dim) {
        start = start + (dim + 1 < block.rank ? rest % block.sizes[dim] : rest) *
                            block.strides[tensor][dim];
        rest = rest / block.sizes[dim];
      }
      return block.access[tensor] == Access::run ? start + columns : start;
    };
    std::vector<Value> inputs(arguments.formula.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!arguments.origin(i).defined()) continue;
      const Operand inside = block.access[i] == Access::run ? Operand(mask) : true;
      inputs[i] = broadcast_to(arguments.read(i, places(i), inside), {piece_length});
    }
    // All loads come before the stores, so that one loop makes them all.
    std::vector<Value> outputs = arguments.evaluate(inputs);
    for (std::size_t i = inputs.size(); Value& output : outputs) {
      if (block.access[i] == Access::summed)
        output =
            cast(output, arguments.tensor(i).dtype()) + load(places(i), mask & (line != first));
      ++i;
    }
    for (std::size_t i = inputs.size(); const Value& output : outputs) {
      if (arguments.tensor(i).present()) store(places(i), output, mask);
      ++i;
    }
  }
}

bool has_lines(const FormulaLaunch& launch) {
  const Dimension& line = launch.walk[0];
  return launch.device() == Device::cpu() && line.size >= shortest_line &&
         launch.period % line.size == 0 &&
         std::ssize(launch.walk) <= max_strided_rank(launch.formula) &&
         std::ranges::all_of(line.strides, [](int64_t stride) { return stride <= 1; });
}

void launch_lines(const FormulaLaunch& launch) {
  const Walk& walk = launch.walk;
  const int64_t length = walk[0].size;
  LinesBlock<OnHost> block;
  block.rank = static_cast<int>(walk.size());
  block.fast = launch.fast_math;
  block.strides.resize(launch.tensors.size());
  for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
    const bool is_summed = launch.step != 0 && launch.summed[i];
    block.access.push_back(is_summed                 ? Access::summed
                           : walk[0].strides[i] == 0 ? Access::repeat
                                                     : Access::run);
    for (int dim = 0; dim < block.rank; ++dim) block.strides[i][dim] = walk[dim].strides[i];
  }
  std::ranges::transform(walk, block.sizes.begin(), &Dimension::size);
  block.period = launch.step != 0 ? launch.period / length : 1;
  const int64_t count = count_elements(span_of(walk)) / length / block.period;
  const int64_t slices =
      launch.step != 0
          ? launch.step / launch.period
          : cdiv(count, cdiv(elements_per_program, std::min<int64_t>(length, piece_length)));
  block.share = count / slices;
  block.longer = count % slices;
  launch_scheduled(launch, lines_schedule, span_of(launch.tensors), block,
                   cdiv(length, piece_length) * slices * block.period);
}

KernelDefinition define_lines(Formula::State& formula) {
  return define_scheduled(formula, lines_schedule, &trace_lines);
}

}  // namespace

constinit const Schedule lines_schedule{"lines", &has_lines, &define_lines, &launch_lines};

}  // namespace kiln

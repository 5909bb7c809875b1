#include "runtime/launch/hoisted_arguments.h"

#include "dsl/trace/launch/hoisting.h"
#include "runtime/launch/uniform_values.h"

namespace kiln {
namespace {

class HoistingExecutable : public Executable {
 public:
  HoistingExecutable(std::shared_ptr<const Executable> executable,
                     std::shared_ptr<const Trace> trace, const ValueGraph& graph,
                     const Hoisting& hoisting)
      : executable_(std::move(executable)), trace_(std::move(trace)) {
    for (const ValueId id : hoisting.values) values_.push_back(uniform_.add(graph, id));
    for (const ValueId id : hoisting.divisors)
      divisors_.emplace_back(uniform_.add(graph, id), trace_->types[id].dtype);
  }

  void launch(const Launch& launch) const override {
    std::array<std::uint64_t, max_parameters + Hoisting::max_words> words;
    auto* end = std::ranges::copy(launch.words, words.begin()).out;
    uniform_.with(launch.words, launch.grid, [&](std::span<const std::uint64_t> slots) {
      for (const std::size_t slot : values_) *end++ = slots[slot];
      for (const auto& [slot, dtype] : divisors_) {
        const std::uint64_t divisor = Number::decode(slots[slot], dtype).encode(i64);
        const Multiplier multiplier(std::min(divisor, -divisor));
        *end++ = multiplier.factor;
        *end++ = multiplier.shift;
      }
    });
    executable_->launch(
        {launch.grid, {words.begin(), end}, launch.arguments, launch.stream, launch.pdl});
  }

 private:
  std::shared_ptr<const Executable> executable_;
  /// `uniform_` points to its nodes.
  std::shared_ptr<const Trace> trace_;
  UniformValues uniform_;
  /// Slots of `uniform_`.
  std::vector<std::size_t> values_;
  std::vector<std::pair<std::size_t, DType>> divisors_;
};

}  // namespace

std::shared_ptr<const Executable> with_hoisted_arguments(
    std::shared_ptr<const Executable> executable, const std::shared_ptr<const Trace>& trace) {
  const ValueGraph graph(*trace);
  const Hoisting hoisting(graph);
  if (hoisting.num_words() == 0) return executable;
  return std::make_shared<HoistingExecutable>(std::move(executable), trace, graph, hoisting);
}

}  // namespace kiln

#include "tools/cli/bench/timing.h"

#include <kiln/graph.h>
#include <kiln/maths.h>

#include <random>

#include "dsl/format.h"
#include "kernels/formula/sample_arguments.h"
#include "runtime/support/log.h"
#include "tools/cli/cases/trials.h"
#include "tools/cli/failure.h"

namespace kiln::cli {
namespace {

/// Returns a tensor that repeats one block of normally distributed numbers.
Tensor random_tensor(std::int64_t n, DType dtype, Device device) {
  static std::mt19937 generator;
  std::normal_distribution<float> normal;
  std::vector<float> stretch(std::min<std::int64_t>(n, 1 << 16));
  for (float& value : stretch)
    value = dtype.is_float() ? normal(generator) : std::floor(std::abs(2 * normal(generator)));
  const Tensor source = Tensor::from(stretch, f32, device);
  const Tensor whole = Tensor::empty({cdiv(n, stretch.size()), stretch.size()}, dtype, device);
  whole.assign(source);
  return whole.reshape({-1}).slice(0, 0, n);
}

/// How many sets of tensors keep a launch from finding its inputs in a GPU's L2 cache.
int count_sets(std::int64_t bytes, Device device) {
  return device.is_gpu() ? static_cast<int>(std::min<std::int64_t>(cdiv(400 << 20, bytes), 2048))
                         : 1;
}

/// The median time of `launch(set)`, from replays of a graph that takes the sets in turn.
Timing time_launches(int sets, Device device, std::int64_t bytes,
                     const std::function<void(int)>& launch) {
  launch(0);
  const int count = sets * (device.is_gpu() ? static_cast<int>(cdiv(32, sets)) : 1);
  const Graph graph = Graph::capture(
      [&] {
        for (int i = 0; i < count; ++i) launch(i % sets);
      },
      device);
  std::array<double, 7> times;
  for (double& time : times) {
    device.synchronize();
    const Stopwatch stopwatch;
    graph.replay();
    device.synchronize();
    time = stopwatch.milliseconds() * 1000 / count;
  }
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  return {median, (times.end()[-2] - times[1]) / median, bytes};
}

/// Each entry holds a tensor's shape and dtype, or nothing if the tensor is absent.
using Layouts = std::vector<std::optional<std::pair<Shape, DType>>>;

/// For a formula that reduces, tensors are rows of `columns`, and an optional one is left out.
Layouts layouts_of_inputs(const Formula& formula, const SampleArguments& arguments,
                          const std::vector<DType>& dtypes, std::int64_t n, std::int64_t columns) {
  const bool reduces = arguments.reduces(dtypes);
  const std::int64_t length = reduces ? arguments.row_length(dtypes, std::min(columns, n)) : n;
  Layouts layouts(dtypes.size());
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    if (reduces && formula.definition().parameters[formula.state().inputs[i]].is_optional) continue;
    layouts[i].emplace(Shape{cdiv(n, length), holds_positions(formula, i) ? 1 : length}, dtypes[i]);
  }
  return layouts;
}

/// Adds the layouts of its outputs to `outputs`.
Timing time_formula(const Formula& formula, const SampleArguments& arguments, const Layouts& inputs,
                    Device device, Layouts& outputs) {
  std::vector<std::vector<std::optional<Tensor>>> read;
  std::vector<FormulaOptions> written;
  std::int64_t bytes = 0;
  do {
    std::vector<std::optional<Tensor>>& tensors = read.emplace_back(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      const auto& [shape, dtype] = *inputs[i];
      tensors[i] = read.size() != 1 ? read[0][i]->clone()
                   : holds_positions(formula, i)
                       ? Tensor::zeros(shape, dtype, device)
                       : random_tensor(shape.numel(), dtype, device).reshape(shape);
      if (read.size() == 1) bytes += shape.numel() * dtype.size();
    }
    written.push_back({formula.call(arguments.with(tensors))});
    for (const Tensor& output : read.size() == 1 ? written[0].into : std::vector<Tensor>()) {
      outputs.emplace_back(std::in_place, output.shape(), output.dtype());
      bytes += output.numel() * output.dtype().size();
    }
  } while (std::ssize(read) < count_sets(bytes, device));
  const auto launch = [&](int set) { formula.call(arguments.with(read[set]), written[set]); };
  return time_launches(static_cast<int>(read.size()), device, bytes, launch);
}

void measure_formula(const Selection& selection, const Formula& formula, DType dtype, Device device,
                     std::int64_t n, std::int64_t columns, std::vector<Measurement>& all) {
  const SampleArguments arguments(formula, selection.arguments(formula), dtype);
  const auto add = [&](const char* pass, const Timing& timing) {
    all.push_back({formula.name(), arguments.to_string(), std::string(dtype.name()), pass, timing});
  };
  const Layouts inputs =
      layouts_of_inputs(formula, arguments,
                        input_dtypes(formula, selection.input_dtypes(formula), dtype), n, columns);
  Layouts outputs;
  add("forward", time_formula(formula, arguments, inputs, device, outputs));
  const auto is_float = [](const auto& layout) { return layout->second.is_float(); };
  if (!dtype.is_float() || std::ranges::none_of(outputs, is_float)) return;
  Layouts given = std::exchange(outputs, {});
  given.insert(given.end(), inputs.begin(), inputs.end());
  add("backward", time_formula(formula.derivative(), arguments, given, device, outputs));
}

void measure_case(const CaseSetup& setup, DType dtype, Device device, std::int64_t n,
                  std::vector<Measurement>& all) {
  const std::string& name = setup.definition->name;
  const Decisions decisions = largest_within(setup, n, dtype);
  Decisions shown = decisions;
  std::erase_if(shown, [](const Decision& decision) {
    return decision.name == "dtype" ||
           (decision.kind >= Decision::Kind::offset && decision.value == 0);
  });
  const auto chosen = std::ranges::find(decisions, "dtype", &Decision::name);
  Measurement result{name,
                     fmt::format("{}({})", name, as_options(shown)),
                     chosen != decisions.end() ? chosen->text() : "-",
                     "case",
                     {}};
  // A dtype that the case does not take stands for one that it does.
  if (std::ranges::any_of(all, [&](const Measurement& done) {
        return done.label == result.label && done.dtype == result.dtype;
      }))
    return;

  std::deque<Run> sets;
  if (Run run(setup, repeat(decisions)); Rehearsal(run).launches.empty() || run.bytes_moved() == 0)
    fail("the case {} launches nothing, or has no elements", result.label);
  do {
    sets.emplace_back(setup, repeat(decisions)).execute(device);
  } while (std::ssize(sets) < count_sets(sets[0].bytes_moved(), device));
  result.timing = time_launches(static_cast<int>(sets.size()), device, sets[0].bytes_moved(),
                                [&](int set) { sets[set].execute(device); });
  all.push_back(std::move(result));
}

}  // namespace

Timing time_copy(Device device) {
  // Far larger than any cache, but below the size at which a GPU hands a copy to a slower engine.
  const std::int64_t bytes = device.is_gpu() ? 256 << 20 : 32 << 20;
  const Tensor from = random_tensor(bytes / 4, f32, device);
  const Tensor to = Tensor::empty_like(from);
  return time_launches(1, device, 2 * bytes, [&](int) { to.copy_from(from); });
}

std::vector<Measurement> measure(const Selection& selection, const Subjects& subjects,
                                 std::int64_t elements, std::int64_t columns) {
  std::vector<Measurement> all;
  for (const Formula* formula : subjects.formulas) {
    for (const DType dtype : selection.dtypes())
      measure_formula(selection, *formula, dtype, subjects.device, elements, columns, all);
  }
  for (const CaseSetup& setup : subjects.cases) {
    try {
      for (const DType dtype : selection.dtypes())
        measure_case(setup, dtype, subjects.device, elements, all);
    } catch (const Failure&) {
      throw;
    } catch (const Error& error) {
      fail("{}: in the case '{}': {}", to_string(setup.definition->location),
           setup.definition->name, error.what());
    }
  }
  return all;
}

}  // namespace kiln::cli

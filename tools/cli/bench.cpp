#include <kiln/graph.h>
#include <kiln/maths.h>

#include <nlohmann/json.hpp>
#include <random>

#include "dsl/format.h"
#include "kernels/formula/sample_arguments.h"
#include "kernels/formula/state.h"
#include "runtime/support/log.h"
#include "tools/cli/commands.h"
#include "tools/cli/formula_options.h"
#include "tools/cli/table.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  FormulaSelection selection;
  std::optional<std::int64_t> elements;
  std::int64_t columns = 4096;
};

struct Timing {
  double microseconds;
  std::int64_t bytes;

  double gb_per_second() const { return static_cast<double>(bytes) / microseconds / 1000; }
};

/// A stretch of normal numbers, repeated.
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
double time_launches(int sets, Device device, const std::function<void(int)>& launch) {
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
  return times[times.size() / 2];
}

Timing time_copy(Device device) {
  // Far larger than any cache, but below the size at which a GPU hands a copy to a slower engine.
  const std::int64_t bytes = device.is_gpu() ? 256 << 20 : 32 << 20;
  const Tensor from = random_tensor(bytes / 4, f32, device);
  const Tensor to = Tensor::empty_like(from);
  return {time_launches(1, device, [&](int) { to.copy_from(from); }), 2 * bytes};
}

/// What a tensor is like, or nothing for an absent one.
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
  return {time_launches(static_cast<int>(read.size()), device, launch), bytes};
}

void bench(const Options& options) {
  const FormulaSelection& selection = options.selection;
  const Device device = selection.device();
  const std::vector<DType> dtypes = selection.dtypes();
  const std::vector<const Formula*> formulas = selection.formulas();
  const std::int64_t n = options.elements.value_or(device.is_gpu() ? 1 << 26 : 1 << 20);
  const double copy = time_copy(device).gb_per_second();

  Json json{{"device", device.description()},
            {"elements", n},
            {"copy_gb_per_s", copy},
            {"results", Json::array()}};
  std::vector<Row> rows{{"FORMULA", "DTYPE", "PASS", "TIME", "GB/s", "OF COPY"}};
  for (const Formula* formula : formulas) {
    for (const DType dtype : dtypes) {
      const SampleArguments arguments(*formula, selection.arguments(*formula), dtype);
      const auto add = [&](const char* pass, const Timing& timing) {
        const double speed = timing.gb_per_second();
        json["results"].push_back({{"name", formula->name()},
                                   {"dtype", dtype.name()},
                                   {"pass", pass},
                                   {"microseconds", timing.microseconds},
                                   {"gb_per_s", speed},
                                   {"share_of_copy", speed / copy}});
        rows.push_back({arguments.to_string(), std::string(dtype.name()), pass,
                        fmt::format("{:.1f} us", timing.microseconds), fmt::format("{:.1f}", speed),
                        fmt::format("{:.0f}%", 100 * speed / copy)});
      };
      const Layouts inputs = layouts_of_inputs(
          *formula, arguments, input_dtypes(*formula, selection.input_dtypes(*formula), dtype), n,
          options.columns);
      Layouts outputs;
      add("forward", time_formula(*formula, arguments, inputs, device, outputs));
      const auto is_float = [](const auto& layout) { return layout->second.is_float(); };
      if (!dtype.is_float() || std::ranges::none_of(outputs, is_float)) continue;
      Layouts given = std::exchange(outputs, {});
      given.insert(given.end(), inputs.begin(), inputs.end());
      add("backward", time_formula(formula->derivative(), arguments, given, device, outputs));
    }
  }
  if (selection.json) return fmt::print("{}\n", json.dump(2));
  fmt::print("{} elements on {} ({}), where a copy reads and writes {:.1f} GB/s\n\n", n,
             device.to_string(), device.description(), copy);
  print_table(rows, "<<<>>>");
  if (!device.is_gpu())
    fmt::print("\nThis device is for testing; its times say nothing about a GPU's.\n");
}

}  // namespace

void add_bench(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("bench", "Time formulas, forward and backward, beside a copy");
  const auto options = std::make_shared<Options>();
  options->selection.add_options(command, {bf16});
  command
      .add_option("-n,--elements", options->elements,
                  "Elements in each tensor (default: 2^26 on a GPU, else 2^20)")
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{1} << 40).description(""));
  command
      .add_option("--columns", options->columns,
                  "The length of a row, for formulas that reduce (default: 4096)")
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{1} << 40).description(""));
  command.footer("Example: kiln bench --load mine.cpp --dtype bf16,f32");
  command.callback([options] { bench(*options); });
}

}  // namespace kiln::cli

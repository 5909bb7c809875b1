#include "dsl/format.h"
#include "tools/cli/bench/baseline.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/plot.h"
#include "tools/cli/table.h"

namespace kiln::cli {
namespace {

struct Options {
  Selection selection;
  std::optional<std::int64_t> elements;
  std::int64_t columns = 4096;
  std::string baseline;
  std::string plot;
};

void print_results(const Results& results, Device device) {
  fmt::print("{} elements on {} ({}), where a copy reads and writes {:.1f} GB/s\n\n",
             results.elements, device.to_string(), results.device, results.copy_gb_per_second);
  std::vector<Row> rows{{"KERNEL", "DTYPE", "PASS", "TIME", "GB/s", "OF COPY"}};
  for (const auto& [name, label, dtype, pass, timing] : results.measurements) {
    const double speed = timing.gb_per_second();
    rows.push_back({label, dtype, pass, fmt::format("{:.1f} us", timing.microseconds),
                    fmt::format("{:.1f}", speed),
                    fmt::format("{:.0f}%", 100 * speed / results.copy_gb_per_second)});
  }
  print_table(rows, "<<<>>>");
  if (!device.is_gpu() && device != Device::cpu())
    fmt::print("\nThis device is for testing; its times say nothing about a GPU's.\n");
}

/// Measures again on tensors that are smaller by factors of 4.
Plot plot_bandwidth(const Options& options, const Subjects& subjects, const Results& results) {
  Plot plot{"Bandwidth on " + results.device, "bytes read and written", "GB/s", /*is_curve=*/true};
  const auto add = [&](const std::vector<Measurement>& measurements) {
    for (const auto& [name, label, dtype, pass, timing] : measurements) {
      const std::string title = fmt::format("{} in {}, {}", name, dtype, pass);
      auto series = std::ranges::find(plot.series, title, &Series::name);
      if (series == plot.series.end()) series = plot.series.insert(series, {title});
      series->points.emplace_back(timing.bytes, timing.gb_per_second());
    }
  };
  add(results.measurements);
  for (std::int64_t n = results.elements / 4; n >= 1024; n /= 4)
    add(measure(options.selection, subjects, n, options.columns));
  return plot;
}

void bench(const Options& options) {
  const Selection& selection = options.selection;
  const Subjects subjects = selection.subjects();
  for (const auto& [name, reason] : subjects.left_out)
    fmt::print(stderr, "kiln: {} is not timed: {}\n", name, reason);
  if (subjects.formulas.empty() && subjects.cases.empty()) {
    throw Failure(
        exit_no_match,
        fmt::format("there is no KILN_ELEMENTWISE formula, KILN_FORMULA or KILN_CASE to time in {}",
                    fmt::join(selection.files, ", ")));
  }
  const Device device = subjects.device;
  Results results{device.description(),
                  options.elements.value_or(device.is_gpu() ? 1 << 26 : 1 << 20)};
  std::optional<Baseline> baseline;
  if (!options.baseline.empty()) baseline.emplace(options.baseline, results);
  if (!options.plot.empty()) check_is_no_input(options.plot);

  results.copy_gb_per_second = time_copy(device).gb_per_second();
  results.measurements = measure(selection, subjects, results.elements, options.columns);
  selection.json ? fmt::print("{}\n", to_json(results)) : print_results(results, device);
  if (!options.plot.empty())
    write_output(options.plot, to_svg(plot_bandwidth(options, subjects, results)));
  if (baseline) baseline->require_no_slower(results);
}

}  // namespace

void add_bench(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("bench", "Time formulas and cases, and compare them with a memory copy");
  const auto options = std::make_shared<Options>();
  options->selection.add_options(command, {bf16});
  command
      .add_option(
          "-n,--elements", options->elements,
          "Elements per tensor; an upper limit for a case (default: 2^26 on a GPU, else 2^20)")
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{1} << 40).description(""));
  command
      .add_option("--columns", options->columns,
                  "The length of a row, for formulas that reduce (default: 4096)")
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{1} << 40).description(""));
  command
      .add_option("--baseline", options->baseline,
                  "Fail if slower than this earlier output of --json")
      ->type_name("FILE");
  command.add_option("--plot", options->plot, "Draw bandwidth against size, as SVG")
      ->type_name("FILE");
  command.footer("Example: kiln bench --load mine.cpp --dtype bf16,f32");
  command.callback([options] { bench(*options); });
}

}  // namespace kiln::cli

#include <kiln/testing.h>

#include <atomic>
#include <future>
#include <nlohmann/json.hpp>
#include <thread>

#include "dsl/format.h"
#include "runtime/devices/host/thread_pool.h"
#include "tools/cli/commands.h"
#include "tools/cli/formula_options.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  FormulaSelection selection;
  double min = -HUGE_VAL;
  double max = HUGE_VAL;
  std::optional<double> ulps;
  std::optional<double> absolute;
  bool no_gradients = false;
  bool no_finite_differences = false;
};

Json to_json(const testing::Report& report) {
  Json json{{"subject", report.subject}, {"passed", report.passed()}, {"findings", Json::array()}};
  for (const testing::Finding& finding : report.findings) {
    json["findings"].push_back({{"test", finding.test},
                                {"dtype", finding.dtype.name()},
                                {"compared", finding.compared},
                                {"failed", finding.failed},
                                {"ill_conditioned", finding.ill_conditioned},
                                {"worst_ill_conditioned_ulp", finding.worst_ill_conditioned_ulp},
                                {"worst_ulp", finding.worst_ulp},
                                {"worst", finding.worst}});
  }
  return json;
}

void check(const Options& options) {
  const FormulaSelection& selection = options.selection;
  testing::CheckOptions common{selection.device(),
                               selection.dtypes(),
                               {},
                               std::nullopt,
                               options.min,
                               options.max,
                               !options.no_gradients,
                               !options.no_finite_differences};
  if (options.ulps || options.absolute)
    common.tolerance = {options.ulps.value_or(0), options.absolute.value_or(0)};
  const std::vector<const Formula*> formulas = selection.formulas();

  // Formulas are checked side by side, and reported in order.
  std::vector<std::packaged_task<testing::Report()>> tasks;
  std::vector<std::future<testing::Report>> reports;
  for (const Formula* formula : formulas) {
    common.arguments = selection.arguments(*formula);
    common.input_dtypes = selection.input_dtypes(*formula);
    reports.push_back(
        tasks.emplace_back([formula, common] { return testing::check(*formula, common); })
            .get_future());
  }
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> workers;
  while (workers.size() < std::min<std::size_t>(available_processors(), tasks.size())) {
    workers.emplace_back([&] {
      for (std::size_t i = next++; i < tasks.size(); i = next++) tasks[i]();
    });
  }

  Json all = Json::array();
  std::vector<std::string> failed;
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    Json json{{"name", formulas[i]->name()}, {"passed", false}};
    try {
      const testing::Report report = reports[i].get();
      json.update(to_json(report));
      if (!selection.json) fmt::print("{}\n", report.to_string());
    } catch (const Error& error) {
      json["error"] = error.what();
      if (!selection.json) fmt::print("{}: FAILED\n  {}\n\n", formulas[i]->name(), error.what());
    }
    std::fflush(stdout);
    if (!json["passed"].get<bool>()) failed.push_back(formulas[i]->name());
    all.push_back(std::move(json));
  }
  if (selection.json) fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
  if (!failed.empty())
    fail("{} of {} failed: {}", failed.size(), formulas.size(), fmt::join(failed, ", "));
  if (!selection.json) fmt::print("{} of {} passed.\n", formulas.size(), formulas.size());
}

}  // namespace

void add_check(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("check", "Test formulas against their own evaluation in f64");
  const auto options = std::make_shared<Options>();
  options->selection.add_options(command, {f16, bf16, f32, f64});
  command.add_option("--min", options->min, "Try no input below this");
  command.add_option("--max", options->max, "Try no input above this");
  command
      .add_option("--ulps", options->ulps,
                  "The error allowed, in ULP; with --absolute, in place of the usual bounds")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--absolute", options->absolute, "The absolute error allowed")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_flag("--no-finite-differences", options->no_finite_differences,
                   "For a backward that is not meant to be the derivative");
  command.add_flag("--no-gradients", options->no_gradients, "Test the forward alone");
  command.footer("Exits with 1 if a formula fails.\nExample: kiln check --load mine.cpp");
  command.callback([options] { check(*options); });
}

}  // namespace kiln::cli

#include <kiln/settings.h>

#include "dsl/format.h"
#include "tools/cli/check/checks.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;
using enum Outcome::Status;

void print_json(const std::vector<Outcome>& outcomes) {
  Json all = Json::array();
  for (const Outcome& outcome : outcomes) {
    if (outcome.status == not_checked) continue;
    all.push_back({{"name", outcome.name}, {"passed", outcome.status == passed}});
    all.back().update(outcome.details);
  }
  fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

void conclude(const std::vector<Outcome>& outcomes, bool json) {
  std::vector<std::string> failures;
  for (const Outcome& outcome : outcomes) {
    if (outcome.status == failed) failures.push_back(outcome.name);
  }
  const auto skipped = std::ranges::count(outcomes, not_checked, &Outcome::status);
  const auto count = std::ssize(outcomes) - skipped;
  if (!failures.empty())
    fail("{} of {} failed: {}", failures.size(), count, fmt::join(failures, ", "));
  if (count == 0) throw Failure(exit_no_match, "nothing was checked");
  if (!json)
    fmt::print("{0} of {0} passed{1}.\n", count,
               skipped == 0 ? "" : fmt::format(", and {} not checked", skipped));
}

void check(const CheckCommand& command) {
  const Selection& selection = command.selection;
  Subjects subjects = selection.subjects();
  if (!command.record.empty() || !command.golden.empty()) {
    if (subjects.cases.size() != 1)
      throw Failure(exit_usage, "--record and --golden need exactly one case; give its name");
    subjects.formulas.clear();
    subjects.left_out.clear();
  }
  for (const std::string& path : {command.junit, command.plot}) {
    if (!path.empty()) check_is_no_input(path);
  }
  // Tuning takes long, and might choose another candidate each time.
  Settings untuned = settings();
  untuned.autotune = false;
  configure(untuned);

  std::vector<Outcome> outcomes;
  const auto report = [&](Outcome outcome) {
    if (!selection.json || outcome.status == not_checked)
      fmt::print(selection.json ? stderr : stdout, "{}\n", outcome.text);
    std::fflush(stdout);
    outcomes.push_back(std::move(outcome));
  };
  Plot plot{"Errors on " + subjects.device.to_string(), "input", "error in ULP",
            /*is_curve=*/false};
  check_formulas(command, subjects, plot, report);
  for (CaseSetup& setup : subjects.cases) {
    setup.tolerance = command.tolerance();
    report(check_case(command, setup, subjects.device, plot));
  }
  for (const auto& [name, reason] : subjects.left_out)
    report({name, not_checked, fmt::format("{}: not checked\n  {}\n", name, reason)});

  if (selection.json) print_json(outcomes);
  if (!command.junit.empty()) write_output(command.junit, to_junit(outcomes));
  if (!command.plot.empty()) write_output(command.plot, to_svg(plot));
  conclude(outcomes, selection.json);
}

}  // namespace

void add_check(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "check", "Test formulas against their own evaluation in f64, and cases for faults");
  const auto options = std::make_shared<CheckCommand>();
  options->selection.add_options(command, {f16, bf16, f32, f64});
  command.add_option("--min", options->min, "Try no input below this");
  command.add_option("--max", options->max, "Try no input above this");
  command
      .add_option("--ulps", options->ulps,
                  "The error allowed, in ULP; with --absolute, it replaces the default tolerance")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--absolute", options->absolute, "The absolute error allowed")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_flag("--no-finite-differences", options->no_finite_differences,
                   "Skip finite differences, for a backward that is not the true derivative");
  command.add_flag("--no-gradients", options->no_gradients, "Test the forward alone");
  command.add_option("--trials", options->trials, "How many trials a case gets (default: 100)")
      ->check(CLI::Range(2, 100'000).description(""));
  CLI::Option* record = command
                            .add_option("--record", options->record,
                                        "Write a case's inputs and outputs to a .safetensors file, "
                                        "or to a directory of .npy files")
                            ->type_name("PATH");
  command
      .add_option("--golden", options->golden,
                  "Run a case on recorded inputs, and compare with the recorded outputs")
      ->type_name("PATH")
      ->excludes(record);
  command.add_option("--junit", options->junit, "Write a JUnit report")->type_name("FILE");
  command.add_option("--plot", options->plot, "Draw error against input, as SVG")
      ->type_name("FILE");
  command.footer(
      "Exits with 1 if a check fails, and with 4 if nothing was checked.\n"
      "Example: kiln check --load mine.cpp");
  command.callback([options] { check(*options); });
}

}  // namespace kiln::cli

#include "dsl/format.h"
#include "runtime/support/log.h"
#include "tools/cli/cases/golden.h"
#include "tools/cli/cases/search.h"
#include "tools/cli/check/checks.h"
#include "tools/cli/failure.h"
#include "tools/cli/table.h"

namespace kiln::cli {
namespace {

using enum Outcome::Status;

std::string quoted_for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-+=.,/:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::string command_to_repeat(const CheckCommand& command, const CaseSetup& setup, Device device,
                              const Decisions& decisions) {
  std::string line = "kiln check " + setup.definition->name;
  for (const std::string& file : command.selection.files)
    line += " --load " + quoted_for_shell(file);
  line += fmt::format(" --device {} --seed {}", device.to_string(), setup.seed);
  return decisions.empty() ? line : line + " -D " + quoted_for_shell(as_options(decisions));
}

Outcome failed_by(const std::string& name, const std::string& subject, const Fault& fault) {
  return {name,
          failed,
          fmt::format("{}: FAILED ({})\n  {}\n", subject, fault.kind, fault.what()),
          {{"fault", fault.kind}, {"error", fault.what()}}};
}

Outcome search_for_faults(const CheckCommand& command, const CaseSetup& setup, Device device,
                          const std::string& subject, Plot& plot) {
  const std::string& name = setup.definition->name;
  const SearchResult result = search(setup, {device, command.trials, !command.plot.empty()});
  plot.series.insert(plot.series.end(), result.errors.begin(), result.errors.end());
  if (result.fault) {
    Outcome outcome = failed_by(name, subject, *result.fault);
    const std::string again = command_to_repeat(command, setup, device, result.decisions);
    outcome.text += "  repeat it with: " + again + "\n";
    outcome.details.update({{"choices", as_options(result.decisions)}, {"command", again}});
    return outcome;
  }
  const std::string also =
      device == Device::interpreter()
          ? ""
          : fmt::format(", and {} of them on {}", result.on_device, device.to_string());
  return {name,
          passed,
          fmt::format("{}: passed\n  {} on the interpreter{}\n", subject,
                      counted(result.interpreted, "trial", "trials"), also),
          {{"trials", result.interpreted}, {"trials_on_device", result.on_device}}};
}

Outcome use_golden_file(const CheckCommand& command, const CaseSetup& setup, Device device,
                        const std::string& subject) {
  const bool records = !command.record.empty();
  const std::string choices =
      as_options(records ? record_golden(setup, device, command.record)
                         : compare_with_golden(setup, device, command.golden));
  return {
      setup.definition->name,
      passed,
      fmt::format("{}: passed\n  {} {}, with {}\n", subject, records ? "recorded in" : "it matches",
                  records ? command.record : command.golden, choices),
      {{"choices", choices}}};
}

}  // namespace

Outcome check_case(const CheckCommand& command, const CaseSetup& setup, Device device, Plot& plot) {
  const std::string& name = setup.definition->name;
  const std::string subject = fmt::format("case {} on {}", name, device.to_string());
  const Stopwatch stopwatch;
  try {
    Outcome outcome = command.record.empty() && command.golden.empty()
                          ? search_for_faults(command, setup, device, subject, plot)
                          : use_golden_file(command, setup, device, subject);
    outcome.seconds = stopwatch.milliseconds() / 1000;
    return outcome;
  } catch (const Fault& fault) {
    return failed_by(name, subject, fault);
  } catch (const Failure&) {
    throw;
  } catch (const std::exception& error) {
    return failed_with(name, error);
  }
}

}  // namespace kiln::cli

#include "tools/cli/selection.h"

#include <charconv>

#include "dsl/format.h"
#include "dsl/text.h"
#include "tools/cli/cases/trials.h"
#include "tools/cli/commands.h"
#include "tools/cli/load.h"

namespace kiln::cli {
namespace {

using Kind = Parameter::Kind;

std::pair<std::string, std::string> split_assignment(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos)
    throw Failure(exit_usage,
                  fmt::format("-D takes NAME=VALUE, as in -D alpha=0.5, not '{}'", text));
  return {std::string(trimmed(text.substr(0, equals))),
          std::string(trimmed(text.substr(equals + 1)))};
}

const Parameter* find_scalar(const Formula& formula, const std::string& name) {
  const std::vector<Parameter>& parameters = formula.definition().parameters;
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  return found == parameters.end() || found->kind == Kind::pointer ? nullptr : &*found;
}

bool has_tensor(const Formula& formula, const std::string& name) {
  return std::ranges::count(formula.definition().parameters, name, &Parameter::name) != 0 &&
         find_scalar(formula, name) == nullptr;
}

Argument parse_argument(Parameter parameter, const std::string& text) {
  if (parameter.kind == Kind::dtype) return DType::parse(text);
  if (parameter.kind == Kind::index) parameter.kind = Kind::integer;
  if (parameter.is_constant()) return parse_binding(parameter, text).value();
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size())
    fail("{} takes a number, not '{}'", parameter.name, text);
  return value;
}

bool is_case(const std::string& name) {
  return std::ranges::count(testing::all_cases(), name, &testing::CaseDefinition::name) != 0;
}

const Formula& formula_named(const std::string& name) try {
  return find_formula(name);
} catch (const Error& error) {
  std::string cases;
  for (const testing::CaseDefinition* each : testing::all_cases())
    cases += (cases.empty() ? "; the cases are " : ", ") + each->name;
  fail("{}{}", error.what(), cases);
}

/// A case that does not allow what the command line gives need not stop the others.
void leave_out_unsuited(Subjects& subjects) {
  std::erase_if(subjects.cases, [&](const CaseSetup& setup) {
    try {
      largest_within(setup, INT64_MAX, f32);
      return false;
    } catch (const Failure& failure) {
      subjects.left_out.emplace_back(setup.definition->name, failure.what());
      return true;
    }
  });
}

}  // namespace

void Selection::add_options(CLI::App& command, const std::vector<DType>& default_dtypes) {
  default_dtypes_ = default_dtypes;
  command
      .add_option("NAME", names_,
                  "The formulas and cases (default: those of --load, or else the library's)")
      ->type_name("");
  add_load_option(command, files);
  command
      .add_option("--device", device_,
                  "cuda, cuda:N, cpu, emulator or interpreter (default: the first GPU, or cpu)")
      ->type_name("DEVICE");
  command
      .add_option(
          "--dtype", dtypes_,
          fmt::format("The inputs' dtypes to try (default: {}), or one input's: mask=boolean",
                      fmt::join(default_dtypes, ",")))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("DTYPES");
  command
      .add_option("-D", values_,
                  "The value of a formula's scalar or constant, or of a case's choice")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME=VALUE");
  command.add_option("--seed", seed_, "The random seed for a case's trials and data (default: 1)");
  command.add_flag("--json", json, "Print JSON");
}

CaseSetup Selection::setup_of(const testing::CaseDefinition& definition) const {
  CaseSetup setup{&definition, seed_};
  for (const std::string& text : dtypes_) {
    if (text.find('=') == std::string::npos)
      setup.limits["dtype"].emplace_back(read_option([&] { return DType::parse(text); }).name());
  }
  for (const std::string& value : values_) {
    auto [name, text] = split_assignment(value);
    setup.limits[name] = {std::move(text)};
  }
  return setup;
}

Subjects Selection::subjects() const {
  Subjects chosen{device_.empty() ? default_device()
                                  : read_option([&] { return Device::parse(device_); })};
  std::vector<const Kernel*> loaded = load_kernels(files);
  std::set<std::string> decisions;
  std::set<std::string> found;
  std::set<const KernelDefinition*> launched;
  for (const testing::CaseDefinition* each : testing::all_cases()) {
    const bool is_named = std::ranges::count(names_, each->name) != 0;
    const Survey survey(*each);
    bool is_wanted = names_.empty() || is_named;
    if (is_named) found.insert(each->name);
    for (const KernelDefinition* kernel : survey.kernels) {
      launched.insert(kernel);
      if (std::ranges::count(names_, kernel->name) == 0 || is_case(kernel->name)) continue;
      is_wanted = true;
      found.insert(kernel->name);
    }
    if (!is_wanted) continue;
    chosen.cases.push_back(setup_of(*each));
    decisions.insert(survey.decisions.begin(), survey.decisions.end());
  }
  const std::vector<const Formula*> formulas = all_formulas();
  const auto is_loaded = [&](const Formula* formula) {
    return std::ranges::count(loaded, &formula->kernel()) != 0;
  };
  for (const std::string& name : names_) {
    // A case hides a formula of the library, but not one that stands beside it.
    const auto is_loaded_namesake = [&](const Formula* formula) {
      return formula->name() == name && is_loaded(formula);
    };
    if (!found.contains(name) || std::ranges::any_of(formulas, is_loaded_namesake))
      chosen.formulas.push_back(&formula_named(name));
  }
  if (names_.empty()) {
    for (const Formula* formula : formulas) {
      if (files.empty() || std::erase(loaded, &formula->kernel()) != 0)
        chosen.formulas.push_back(formula);
    }
    for (const Kernel* kernel : loaded) {
      if (!launched.contains(&kernel->definition()))
        chosen.left_out.emplace_back(kernel->name(), to_string(kernel->definition().location) +
                                                         ": no KILN_CASE launches it");
    }
  }
  check_names(chosen, decisions);
  if (chosen.cases.size() + chosen.formulas.size() > 1) leave_out_unsuited(chosen);
  set_default_device(chosen.device);
  return chosen;
}

void Selection::check_names(const Subjects& subjects,
                            const std::set<std::string>& decisions) const {
  const std::vector<const Formula*>& chosen = subjects.formulas;
  for (const std::string& value : values_) {
    const std::string name = split_assignment(value).first;
    if (decisions.contains(name)) continue;
    if (chosen.empty()) {
      throw Failure(exit_usage, fmt::format("-D: '{}' is none of the cases' choices: {}", name,
                                            fmt::join(decisions, ", ")));
    }
    if (std::ranges::none_of(chosen, [&](const Formula* formula) {
          return find_scalar(*formula, name) != nullptr;
        })) {
      throw Failure(exit_usage, fmt::format("-D: '{}' is not a scalar or constant of {}", name,
                                            chosen.size() == 1 ? chosen[0]->definition().signature()
                                                               : "any of the formulas"));
    }
  }
  for (const std::string& text : dtypes_) {
    if (text.find('=') == std::string::npos) continue;
    const std::string name = split_assignment(text).first;
    if (std::ranges::none_of(chosen,
                             [&](const Formula* formula) { return has_tensor(*formula, name); }))
      throw Failure(exit_usage, fmt::format("--dtype: there is no tensor parameter '{}'", name));
  }
}

Config Selection::arguments(const Formula& formula) const {
  std::vector<Config::Item> items;
  for (const std::string& value : values_) {
    const std::pair<std::string, std::string> parts = split_assignment(value);
    if (const Parameter* parameter = find_scalar(formula, parts.first))
      items.emplace_back(parts.first,
                         read_option([&] { return parse_argument(*parameter, parts.second); }));
  }
  return Config(std::move(items));
}

Config Selection::input_dtypes(const Formula& formula) const {
  std::vector<Config::Item> items;
  for (const std::string& text : dtypes_) {
    if (text.find('=') == std::string::npos) continue;
    const std::pair<std::string, std::string> parts = split_assignment(text);
    if (has_tensor(formula, parts.first))
      items.emplace_back(parts.first, read_option([&] { return DType::parse(parts.second); }));
  }
  return Config(std::move(items));
}

std::vector<DType> Selection::dtypes() const {
  std::vector<DType> dtypes;
  for (const std::string& text : dtypes_) {
    if (text.find('=') == std::string::npos)
      dtypes.push_back(read_option([&] { return DType::parse(text); }));
  }
  return dtypes.empty() ? default_dtypes_ : dtypes;
}

}  // namespace kiln::cli

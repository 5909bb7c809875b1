#include "tools/cli/formula_options.h"

#include <charconv>

#include "dsl/format.h"
#include "dsl/text.h"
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

}  // namespace

void FormulaSelection::add_options(CLI::App& command, const std::vector<DType>& default_dtypes) {
  default_dtypes_ = default_dtypes;
  command
      .add_option("NAME", names_, "The formulas (default: those of --load, or else the library's)")
      ->type_name("");
  add_load_option(command, files_);
  command
      .add_option("--device", device_,
                  "cuda, cuda:N, cpu or interpreter (default: the first GPU, or cpu)")
      ->type_name("DEVICE");
  command
      .add_option(
          "--dtype", dtypes_,
          fmt::format("The inputs' dtypes to try (default: {}), or one input's: mask=boolean",
                      fmt::join(default_dtypes, ",")))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("DTYPES");
  command.add_option("-D", values_, "The value of a scalar or a constant")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME=VALUE");
  command.add_flag("--json", json, "Print JSON");
}

std::vector<const Formula*> FormulaSelection::formulas() const {
  const std::vector<const Kernel*> loaded = load_kernels(files_);
  std::vector<const Formula*> chosen;
  chosen.reserve(names_.size());
  for (const std::string& name : names_) chosen.push_back(&find_formula(name));
  for (const Formula* formula : names_.empty() ? all_formulas() : std::vector<const Formula*>()) {
    if (files_.empty() || std::ranges::count(loaded, &formula->kernel()) != 0)
      chosen.push_back(formula);
  }
  if (chosen.empty()) {
    throw Failure(exit_no_match,
                  fmt::format("there is no KILN_ELEMENTWISE formula or KILN_FORMULA in {}; "
                              "<kiln/testing.h> checks block-style kernels",
                              fmt::join(files_, ", ")));
  }
  for (const std::string& value : values_) {
    const std::string name = split_assignment(value).first;
    if (std::ranges::none_of(chosen, [&](const Formula* formula) {
          return find_scalar(*formula, name) != nullptr;
        })) {
      throw Failure(exit_usage, fmt::format("-D: '{}' is no scalar or constant of {}", name,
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
  return chosen;
}

Config FormulaSelection::arguments(const Formula& formula) const {
  std::vector<Config::Item> items;
  for (const std::string& value : values_) {
    const std::pair<std::string, std::string> parts = split_assignment(value);
    if (const Parameter* parameter = find_scalar(formula, parts.first))
      items.emplace_back(parts.first,
                         read_option([&] { return parse_argument(*parameter, parts.second); }));
  }
  return Config(std::move(items));
}

Config FormulaSelection::input_dtypes(const Formula& formula) const {
  std::vector<Config::Item> items;
  for (const std::string& text : dtypes_) {
    if (text.find('=') == std::string::npos) continue;
    const std::pair<std::string, std::string> parts = split_assignment(text);
    if (has_tensor(formula, parts.first))
      items.emplace_back(parts.first, read_option([&] { return DType::parse(parts.second); }));
  }
  return Config(std::move(items));
}

std::vector<DType> FormulaSelection::dtypes() const {
  std::vector<DType> dtypes;
  for (const std::string& text : dtypes_) {
    if (text.find('=') == std::string::npos)
      dtypes.push_back(read_option([&] { return DType::parse(text); }));
  }
  return dtypes.empty() ? default_dtypes_ : dtypes;
}

Device FormulaSelection::device() const {
  return device_.empty() ? default_device() : read_option([&] { return Device::parse(device_); });
}

}  // namespace kiln::cli

#include "tools/cli/variant_options.h"

#include <algorithm>
#include <sstream>

#include "dsl/format.h"
#include "dsl/text.h"
#include "runtime/devices/architecture.h"
#include "tools/cli/failure.h"

namespace kiln::cli {

namespace {

/// This is like `means`, but `given` may also be the name that a kernel's enum has for the value.
bool means_for(const std::string& kernel, const std::string& name, const std::string& given,
               const std::string& stored) try {
  if (means(given, stored)) return true;
  const std::vector<Parameter>& parameters = find_kernel(kernel).definition().parameters;
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  return found != parameters.end() && parse_binding(*found, given) == parse_binding(*found, stored);
} catch (const Error&) {
  return false;
}

}  // namespace

bool means(const std::string& given, const std::string& stored) try {
  return lower_case(given) == stored || DType::parse(given).name() == stored;
} catch (const ArgumentError&) {
  return false;
}

BindingOptions::BindingOptions(const std::vector<std::string>& dtypes,
                               const std::vector<std::string>& constants) {
  read_option([&] {
    for (const std::string& option : dtypes) read(option, /*is_dtype=*/true);
    for (const std::string& option : constants) read(option, /*is_dtype=*/false);
  });
}

void BindingOptions::read(const std::string& option, bool is_dtype) {
  Choice* choice = nullptr;
  std::istringstream list(option + ",");
  for (std::string item; std::getline(list, item, ',');) {
    if (const std::size_t equals = item.find('='); equals != std::string::npos) {
      const std::string name(trimmed(item.substr(0, equals)));
      const auto known = std::ranges::find(named_, name, &Choice::name);
      choice = known != named_.end() ? &*known : &named_.emplace_back(Choice{name, {}});
      item.erase(0, equals + 1);
    }
    item = std::string(trimmed(item));
    if (choice != nullptr) {
      choice->values.push_back(!is_dtype ? item
                               : lower_case(item) == "none"
                                   ? "none"
                                   : std::string(DType::parse(item).name()));
    } else if (is_dtype) {
      common_dtypes_.push_back(DType::parse(item));
    } else {
      fail("-D takes NAME=VALUE, as in -D BLOCK_SIZE=1024, not '{}'", option);
    }
  }
}

const BindingOptions::Choice* BindingOptions::find(const std::string& name) const {
  const auto found = std::ranges::find(named_, name, &Choice::name);
  return found == named_.end() ? nullptr : &*found;
}

void BindingOptions::check_names(const std::vector<const Kernel*>& kernels,
                                 const std::set<std::string>& decisions,
                                 const std::set<std::string>& parameters) const {
  for (const Choice& choice : named_) {
    const auto has_it = [&](const Kernel* kernel) {
      return std::ranges::count(kernel->definition().parameters, choice.name, &Parameter::name) !=
             0;
    };
    if (std::ranges::any_of(kernels, has_it) || decisions.contains(choice.name) ||
        parameters.contains(choice.name))
      continue;
    if (!decisions.empty())
      fail("'{}' is none of the cases' choices: {}", choice.name, fmt::join(decisions, ", "));
    if (kernels.size() != 1) fail("none of the kernels has a parameter '{}'", choice.name);
    fail("{} has no parameter '{}'", kernels[0]->definition().signature(), choice.name);
  }
}

std::vector<Binding> BindingOptions::choices(const KernelDefinition& kernel,
                                             const Parameter& parameter, DType common,
                                             const Config& preset) const {
  if (const Choice* choice = find(parameter.name)) {
    std::vector<Binding> bindings;
    bindings.reserve(choice->values.size());
    for (const std::string& value : choice->values)
      bindings.push_back(parse_binding(parameter, value));
    return bindings;
  }
  if (parameter.kind == Parameter::Kind::pointer) return {common};
  if (!parameter.is_constant()) return {Binding()};
  if (const std::optional<std::int64_t> value = preset.find(parameter.name)) return {*value};
  fail("{} needs a value for its constant: add -D {}=VALUE", kernel.signature(), parameter.name);
}

std::vector<std::vector<Binding>> BindingOptions::combinations(const KernelDefinition& kernel,
                                                               const Config& preset) const {
  std::vector<std::vector<Binding>> all;
  for (const DType common : common_dtypes_.empty() ? std::vector{f32} : common_dtypes_) {
    std::vector<std::vector<Binding>> partial(1);
    for (const Parameter& parameter : kernel.parameters) {
      const std::vector<Binding> values = choices(kernel, parameter, common, preset);
      std::vector<std::vector<Binding>> longer;
      for (const std::vector<Binding>& start : partial) {
        for (const Binding choice : values) longer.emplace_back(start).push_back(choice);
      }
      partial = std::move(longer);
    }
    for (std::vector<Binding>& bindings : partial) {
      if (std::ranges::find(all, bindings) == all.end()) all.push_back(std::move(bindings));
    }
  }
  return all;
}

bool BindingOptions::match(const std::string& kernel, const NamedValues& dtypes,
                           const NamedValues& constants) const {
  const auto is_used = [&](DType dtype) {
    return std::ranges::count(dtypes, dtype.name(), &NamedValue::value) != 0;
  };
  const auto holds = [&](const Choice& choice) {
    const std::optional<std::string> value = value_of(dtypes + constants, choice.name);
    return value && std::ranges::any_of(choice.values, [&](const std::string& given) {
             return means_for(kernel, choice.name, given, *value);
           });
  };
  return (common_dtypes_.empty() || std::ranges::any_of(common_dtypes_, is_used)) &&
         std::ranges::all_of(named_, holds);
}

std::map<std::string, std::vector<std::string>> BindingOptions::limits() const {
  std::map<std::string, std::vector<std::string>> texts;
  for (const DType dtype : common_dtypes_) texts["dtype"].emplace_back(dtype.name());
  for (const Choice& choice : named_) texts[choice.name] = choice.values;
  return texts;
}

std::string parse_architecture(const std::string& name) {
  std::string target = canonical_target(name);
  if (parse_capability(target) || std::ranges::count(host_levels(), target) != 0 ||
      target == Device::emulator().target())
    return target;
  throw Failure(
      exit_usage,
      fmt::format("'{}' is not an architecture; name a GPU as in sm_90, or this machine as cpu",
                  name));
}

std::vector<std::string> parse_architectures(const std::vector<std::string>& names) {
  std::vector<std::string> targets;
  for (const std::string& list : names) {
    for (const std::string& name : split_list(list, ",; "))
      targets.push_back(parse_architecture(name));
  }
  // An empty list would mean no filter at all.
  if (targets.empty() && !names.empty()) parse_architecture("");
  return targets;
}

}  // namespace kiln::cli

#include "tools/cli/variant_options.h"

#include <CLI/CLI.hpp>
#include <regex>

#include "dsl/format.h"

namespace kiln::cli {

BindingOptions::BindingOptions(const std::vector<std::string>& dtypes,
                               const std::vector<std::string>& constants) {
  for (const std::string& option : dtypes) read(option, /*is_dtype=*/true);
  for (const std::string& option : constants) read(option, /*is_dtype=*/false);
  if (common_dtypes_.empty()) common_dtypes_ = {"f32"};
}

void BindingOptions::read(const std::string& option, bool is_dtype) {
  std::vector<std::string>* values = is_dtype ? &common_dtypes_ : nullptr;
  for (std::string item : CLI::detail::split(option, ',')) {
    if (const std::size_t equals = item.find('='); equals != std::string::npos) {
      const std::string name = CLI::detail::trim_copy(item.substr(0, equals));
      auto known = std::ranges::find(named_, name, &Choice::name);
      if (known == named_.end()) known = named_.insert(known, {name, {}});
      values = &known->values;
      item.erase(0, equals + 1);
    }
    if (values == nullptr) fail("-D takes NAME=VALUE, as in -D BLOCK_SIZE=1024, not '{}'", option);
    CLI::detail::trim(item);
    if (values == &common_dtypes_) DType::parse(item);
    if (std::ranges::find(*values, item) == values->end()) values->push_back(item);
  }
}

const BindingOptions::Choice* BindingOptions::find(const std::string& name) const {
  const auto found = std::ranges::find(named_, name, &Choice::name);
  return found == named_.end() ? nullptr : &*found;
}

void BindingOptions::check_names(const std::vector<const Kernel*>& kernels) const {
  for (const Choice& choice : named_) {
    const auto has_it = [&](const Kernel* kernel) {
      return std::ranges::count(kernel->definition().parameters, choice.name, &Parameter::name) !=
             0;
    };
    if (std::ranges::any_of(kernels, has_it)) continue;
    if (kernels.size() != 1) fail("none of the kernels has a parameter '{}'", choice.name);
    fail("{} has no parameter '{}'", kernels[0]->definition().signature(), choice.name);
  }
}

std::vector<std::vector<Binding>> BindingOptions::combinations(
    const KernelDefinition& kernel) const {
  std::vector<std::vector<Binding>> all;
  for (const std::string& common : common_dtypes_) {
    std::vector<std::vector<Binding>> partial(1);
    for (const Parameter& parameter : kernel.parameters) {
      std::vector<Binding> choices;
      if (const Choice* choice = find(parameter.name)) {
        for (const std::string& value : choice->values)
          choices.push_back(parse_binding(parameter, value));
      } else if (parameter.is_constant()) {
        fail("{} needs a value for its constant: add -D {}=VALUE", kernel.signature(),
             parameter.name);
      } else {
        choices = {parameter.kind == Parameter::Kind::pointer ? Binding(DType::parse(common))
                                                              : Binding()};
      }
      std::vector<std::vector<Binding>> longer;
      for (const std::vector<Binding>& start : partial) {
        for (const Binding choice : choices) longer.emplace_back(start).push_back(choice);
      }
      partial = std::move(longer);
    }
    for (std::vector<Binding>& bindings : partial) {
      if (std::ranges::find(all, bindings) == all.end()) all.push_back(std::move(bindings));
    }
  }
  return all;
}

std::string parse_architecture(const std::string& name) {
  if (name == "cpu") return Device::cpu().target();
  std::smatch digits;
  if (std::regex_match(name, digits,
                       std::regex(R"((?:sm_?)?([1-9]\d?)\.?(\d))", std::regex::icase))) {
    return "sm_" + digits.str(1) + digits.str(2);
  }
  fail("'{}' is not an architecture; name a GPU as in sm_90, or this machine as cpu", name);
}

}  // namespace kiln::cli

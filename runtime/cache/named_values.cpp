#include "runtime/cache/named_values.h"

#include <algorithm>

namespace kiln {
namespace {

NamedValues name_bindings(const KernelDefinition& kernel, std::span<const Binding> bindings,
                          bool constants) {
  NamedValues values;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Parameter& parameter = kernel.parameters[i];
    if (constants ? parameter.is_constant() : parameter.kind == Parameter::Kind::pointer) {
      values.push_back({parameter.name, to_string(parameter, bindings[i])});
    }
  }
  return values;
}

}  // namespace

NamedValues operator+(NamedValues first, const NamedValues& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::optional<std::string> value_of(const NamedValues& values, std::string_view name) {
  const auto found = std::ranges::find(values, name, &NamedValue::name);
  return found == values.end() ? std::nullopt : std::optional(found->value);
}

std::string join(const NamedValues& values, std::string_view separator) {
  std::string text;
  for (const auto& [name, value] : values) {
    text.append(text.empty() ? "" : separator).append(name).append("=").append(value);
  }
  return text;
}

NamedValues name_dtypes(const KernelDefinition& kernel, std::span<const Binding> bindings) {
  return name_bindings(kernel, bindings, /*constants=*/false);
}

NamedValues name_constants(const KernelDefinition& kernel, std::span<const Binding> bindings) {
  return name_bindings(kernel, bindings, /*constants=*/true);
}

}  // namespace kiln

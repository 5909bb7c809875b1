#include <kiln/definition.h>

#include <cctype>
#include <charconv>

#include "dsl/format.h"
#include "dsl/text.h"

namespace kiln {
namespace {

bool in_identifier(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

/// Splits at the commas that no bracket encloses.
std::vector<std::string_view> split_declarations(std::string_view text) {
  std::vector<std::string_view> declarations;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (std::string_view("(<[{").find(text[i]) != std::string_view::npos) ++depth;
    if (std::string_view(")>]}").find(text[i]) != std::string_view::npos) --depth;
    if (text[i] == ',' && depth == 0) {
      declarations.push_back(text.substr(start, i - start));
      start = i + 1;
    }
  }
  declarations.push_back(text.substr(start));
  return declarations;
}

/// The identifier that follows the type in a declaration; empty if there is only a type.
std::string_view declared_name(std::string_view declaration) {
  std::size_t end = declaration.size();
  while (end > 0 && declaration[end - 1] == ' ') --end;
  std::size_t start = end;
  while (start > 0 && in_identifier(declaration[start - 1])) --start;
  const std::string_view type = declaration.substr(0, start);
  if (type.find_first_not_of(' ') == std::string_view::npos || type.ends_with("::")) return {};
  return declaration.substr(start, end - start);
}

std::string_view type_name(Parameter::Kind kind) {
  constexpr std::array names{"Ptr", "Index", "Scalar", "int", "bool", "DType"};
  return names[static_cast<std::size_t>(kind)];
}

Binding parse_integer(const Parameter& parameter, std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < parameter.min || value > parameter.max) {
    refuse(parameter.name, "{} takes an integer from {} to {}, not '{}'", parameter.name,
           parameter.min, parameter.max, text);
  }
  return value;
}

}  // namespace

void detail::name_parameters(std::vector<Parameter>& parameters, std::string_view declarations) {
  const std::vector<std::string_view> parts = split_declarations(declarations);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::string_view name = parts.size() == parameters.size() ? declared_name(parts[i]) : "";
    parameters[i].name = name.empty() ? fmt::format("arg{}", i) : std::string(name);
  }
}

// A spelling ends as "value = Mode::fast]" does, or as "value = (Mode)3]" if there is no name.
void detail::name_choices(Parameter& parameter, std::initializer_list<const char*> spellings) {
  for (std::int64_t value = 0; std::string_view spelling : spellings) {
    spelling.remove_suffix(1);
    std::size_t start = spelling.size();
    while (in_identifier(spelling[start - 1])) --start;
    if (std::isdigit(static_cast<unsigned char>(spelling[start])) == 0)
      parameter.choices.emplace_back(value, spelling.substr(start));
    ++value;
  }
}

std::string to_string(const Parameter& parameter, Binding binding) {
  switch (parameter.kind) {
    case Parameter::Kind::pointer:
      return binding == Binding::absent() ? "none" : std::string(binding.dtype().name());
    case Parameter::Kind::dtype: return std::string(binding.dtype().name());
    case Parameter::Kind::boolean: return binding.value() != 0 ? "true" : "false";
    case Parameter::Kind::integer: return fmt::to_string(binding.value());
    default: return {};
  }
}

Binding parse_binding(const Parameter& parameter, std::string_view text) {
  text = trimmed(text);
  const std::string word = lower_case(text);
  switch (parameter.kind) {
    case Parameter::Kind::pointer: return word == "none" ? Binding::absent() : DType::parse(text);
    case Parameter::Kind::dtype: return DType::parse(text);
    case Parameter::Kind::boolean:
      if (word == "true" || word == "1") return 1;
      if (word == "false" || word == "0") return 0;
      refuse(parameter.name, "{} takes true or false, not '{}'", parameter.name, text);
    case Parameter::Kind::integer:
      for (const auto& [value, name] : parameter.choices) {
        if (name == text) return value;
      }
      return parse_integer(parameter, text);
    default:
      refuse(parameter.name, "{} is given at run time, so compiling takes no value for it",
             parameter.name);
  }
}

std::string KernelDefinition::signature() const {
  std::vector<std::string> declarations;
  declarations.reserve(parameters.size());
  for (const Parameter& parameter : parameters) {
    declarations.push_back(fmt::format(
        "{} {}", parameter.is_list ? "PtrList" : type_name(parameter.kind), parameter.name));
  }
  return fmt::format("{}({})", name, fmt::join(declarations, ", "));
}

std::string KernelDefinition::describe(std::span<const Binding> bindings) const {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::string value = to_string(parameters[i], bindings[i]);
    if (!value.empty()) parts.push_back(fmt::format("{}={}", parameters[i].name, value));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace kiln

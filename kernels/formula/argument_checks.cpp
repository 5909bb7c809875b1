#include "kernels/formula/argument_checks.h"

#include <algorithm>
#include <cctype>
#include <sstream>

namespace kiln {
namespace {

/// A check gives only a sentence, which is taken to blame the first parameter that it mentions.
std::string first_name_in(const Formula::State& formula, std::string sentence) {
  std::ranges::replace_if(
      sentence, [](unsigned char c) { return c != '_' && std::ispunct(c) != 0; }, ' ');
  std::istringstream words(sentence);
  for (std::string word; words >> word;) {
    if (std::ranges::count(formula.definition.parameters, word, &Parameter::name) != 0) return word;
  }
  return "";
}

}  // namespace

ArgumentList with_defaults(const Formula::State& formula, std::span<const Argument> given) {
  formula.check_count(given.size());
  const std::vector<Argument>& defaults = formula.annotations.defaults;
  ArgumentList arguments(given.begin(), given.end());
  arguments.insert(arguments.end(),
                   defaults.end() - (std::ssize(formula.definition.parameters) - std::ssize(given)),
                   defaults.end());
  return arguments;
}

void run_check(const Formula::State& formula, std::span<const Argument> arguments) {
  if (!formula.annotations.check) return;
  const std::string problem = formula.annotations.check(arguments);
  if (!problem.empty()) formula.refuse(first_name_in(formula, problem), "{}", problem);
}

Device check_arguments(const Formula::State& formula, std::span<const Argument> arguments) {
  std::optional<std::size_t> first;
  const auto tensor = [&](std::size_t input) { return arguments[formula.inputs[input]].tensor; };
  for (std::size_t i = 0; i < formula.inputs.size(); ++i) {
    if (tensor(i) == nullptr) {
      if (formula.definition.parameters[formula.inputs[i]].is_optional) continue;
      formula.refuse_input(i, {" takes a tensor, and cannot be absent"});
    }
    if (!first) first = i;
    if (tensor(i)->device() != tensor(*first)->device()) {
      formula.refuse_input(
          i, {fmt::format(" is on {}, but ", tensor(i)->device().to_string()),
              formula.input_name(*first), " is on " + tensor(*first)->device().to_string()});
    }
  }
  if (!first) formula.refuse_input(0, {" takes a tensor, because a call needs at least one"});
  return tensor(*first)->device();
}

}  // namespace kiln

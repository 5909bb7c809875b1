// What `as_operator` adds to a formula's parameters.
#pragma once

#include <kiln/formula.h>

namespace kiln {

/// An operator's arguments as the formula takes them: `dim` has become an option.
struct FormulaArguments {
  FormulaArguments(const Formula& formula, std::span<const Argument> given);

  std::span<const Argument> arguments;
  FormulaOptions options;
};

}  // namespace kiln

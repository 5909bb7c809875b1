// What `as_operator` adds to a formula's parameters.
#pragma once

#include <kiln/operator.h>

#include "dsl/private_api.h"

namespace kiln {

/// An operator's arguments as the formula takes them: `dim` has become an option.
struct FormulaArguments {
  KILN_PRIVATE_API FormulaArguments(const Formula& formula, std::span<const Argument> given);

  std::span<const Argument> arguments;
  FormulaOptions options;
};

/// `as_operator`, with the dtype of the results as a last parameter.
KILN_PRIVATE_API Operator as_operator_with_dtype(const Formula& formula);

}  // namespace kiln

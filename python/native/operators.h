// Calls of operators.
#pragma once

#include "python/native/python.h"

#include <kiln/operator.h>

#include <algorithm>

namespace kiln::python {

struct OperatorHandle {
  static constexpr const char* capsule_name = "kiln.operator";
  Operator described;
  /// This is null if the operator is not a formula.
  const Formula* formula = nullptr;
  /// This is `formula`, or the formula of the same name to which the operator gives another
  /// signature.
  const Formula* basis = formula;
};

/// Runs `work`. An error that names a parameter is rethrown with that parameter's Python name. The
/// operator's parameters correspond to the last entries of `parameters`.
auto run_renaming(const Operator& described, std::span<const Parameter> parameters,
                  const auto& work) try {
  return work();
} catch (const ArgumentError& error) {
  throw error.renamed([&](const std::string& name) {
    const std::vector<Parameter>& declared = described.parameters;
    const auto found = std::ranges::find(declared, name, &Parameter::name);
    if (found != declared.end()) return parameters.end()[found - declared.end()].name;
    return name == "into" ? std::string("out") : name;
  });
}

/// See `bind_operator` in kiln/_native.pyi.
Object bind_operator(PyObject* module, Objects arguments);

}  // namespace kiln::python

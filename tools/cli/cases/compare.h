// Whether an output has the values that it should. Each function throws a `Fault` if it has not.
#pragma once

#include "tools/cli/cases/run.h"
#include "tools/cli/plot.h"

namespace kiln::cli {

/// Compares with the case's reference or a golden file, which `source` names.
void compare_with_reference(const Run::Named& output, const Run::Expectation& expected,
                            const std::string& source);

/// Compares with another run's output, which may have been rounded differently. `other_is` ends
/// "but 3 ...".
void compare_runs(const Run& run, const Run::Named& output, const Tensor& other,
                  const std::string& kind, const std::string& other_is);

/// The comparisons above take doubles, which do not hold every integer of 64 bits.
void compare_low_bits(const Run::Named& output, const Tensor& other, const std::string& kind,
                      const std::string& other_is);

/// The error of each element in ULP, against the first input of the same shape or else against the
/// expected value.
Series errors_of(const Run& run, const Run::Named& output, const std::vector<double>& want);

/// "file:line: ", of the tensor's declaration.
std::string place_of(const Run::Named& named);

}  // namespace kiln::cli

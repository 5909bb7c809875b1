// Arguments for a formula that is called with no program to give them, as by `kiln check`.
#pragma once

#include <kiln/config.h>
#include <kiln/formula.h>

namespace kiln {

class SampleArguments {
 public:
  /// A parameter takes its value from `given`, or else its default, or else one that suits its
  /// type. Throws if `given` names none of them, or if an integer constant is left without.
  SampleArguments(const Formula& formula, const Config& given, DType dtype);

  /// All arguments of the formula; or, with a gradient for each output first, of its derivative.
  std::vector<Argument> with(const std::vector<Tensor>& tensors) const;
  /// For example "elu(alpha=1)".
  std::string to_string() const;

 private:
  const Formula& formula_;
  std::vector<Argument> arguments_;
};

/// The dtype of each of a formula's tensors: the one that `named` gives it, or else `common`.
std::vector<DType> input_dtypes(const Formula& formula, const Config& named, DType common);

}  // namespace kiln

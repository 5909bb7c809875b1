// Arguments for a formula that is called with no program to give them, as by `kiln check`.
#pragma once

#include <kiln/config.h>

#include "dsl/private_api.h"
#include "kernels/formula/state.h"

namespace kiln {

class SampleArguments {
 public:
  /// A parameter takes its value from `given`, or else its default, or else one that suits its
  /// type. Throws if `given` names none of them, or if an integer constant is left without.
  KILN_PRIVATE_API SampleArguments(const Formula& formula, const Config& given, DType dtype);

  /// Returns all arguments of the formula. If `tensors` starts with a gradient for each output,
  /// they are the arguments of its derivative.
  KILN_PRIVATE_API std::vector<Argument> with(const std::vector<Tensor>& tensors) const;
  KILN_PRIVATE_API std::vector<Argument> with(
      const std::vector<std::optional<Tensor>>& tensors) const;
  /// Whether a call on tensors of these dtypes has rows.
  bool reduces(std::span<const DType> dtypes) const { return summary(dtypes).reduces; }
  /// The least multiple of the formula's groups that is at least `length`.
  KILN_PRIVATE_API std::int64_t row_length(std::span<const DType> dtypes,
                                           std::int64_t length) const;
  /// For example "elu(alpha=1)".
  KILN_PRIVATE_API std::string to_string() const;

 private:
  KILN_PRIVATE_API const Formula::State::Summary& summary(std::span<const DType> dtypes) const;
  std::vector<Argument> with_arguments(std::vector<Argument> tensors) const;

  const Formula& formula_;
  std::vector<Argument> arguments_;
};

/// Returns the dtype of each of a formula's tensors. A tensor that `named` leaves out has the dtype
/// `common`, or i64 if it holds positions.
KILN_PRIVATE_API std::vector<DType> input_dtypes(const Formula& formula, const Config& named,
                                                 DType common);

/// Whether an input holds a position for each row; see `Formula::Annotations`.
inline bool holds_positions(const Formula& formula, std::size_t input) {
  return formula.state().input_name(input) == formula.state().annotations.positions;
}

}  // namespace kiln

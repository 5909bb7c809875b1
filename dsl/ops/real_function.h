// What the functions that are written in the language itself share.
#pragma once

#include <kiln/value.h>

#include <functional>
#include <span>
#include <vector>

#include "dsl/trace/checker.h"

namespace kiln {

/// Attributes all that is traced in its scope to the user's line.
class OnUsersLine {
 public:
  explicit OnUsersLine(const Checker& check);
  ~OnUsersLine();
  OnUsersLine(const OnUsersLine&) = delete;
  OnUsersLine& operator=(const OnUsersLine&) = delete;

 private:
  const Checker& check_;
  std::size_t first_;
};

/// Traces a function of floats. Its operands are promoted as `exp`'s are, and the body gets them as
/// f32 or f64 in one shape.
class RealFunction {
 public:
  /// The operands' gradients, from the result's gradient and the result. It is called long after
  /// the function has returned.
  using Backward = std::function<std::vector<Value>(const Value& gradient, const Value& result)>;

  RealFunction(std::string_view name, std::initializer_list<Operand> operands);

  const Checker& check() const { return check_; }
  const Value& operator[](std::size_t index) const { return operands_[index]; }
  /// The dtype of the result.
  DType dtype() const { return promoted_.dtype; }
  bool is_double() const { return dtype() == f64; }

  /// Rounds what was computed to `dtype()`. Without `backward`, the gradient is derived from all
  /// that was traced.
  Value finish(const Value& computed, Backward backward = {}) const;

 private:
  Checker check_;
  OnUsersLine line_;
  Checker::Promoted promoted_;
  std::vector<Value> operands_;
  std::size_t begin_ = 0;
};

/// By Horner's rule, with the coefficients from the constant term up.
Value polynomial(const Value& x, std::span<const double> coefficients);

}  // namespace kiln

// What the operators that are not single formulas share on the host.
#pragma once

#include <kiln/kiln.h>
#include <kiln/operator.h>

#include <string>

#include "kernels/formula/arguments.h"
#include "kernels/schedules/walk.h"

namespace kiln::ops {

/// Checks the arguments of one operator, and names it in errors.
struct Expect {
  /// Throws "<name>: '<role>' <problem>".
  [[noreturn]] void fail(const char* role, const std::string& problem) const {
    throw ArgumentError::naming({std::string(name) + ": ", role, " " + problem});
  }
  /// The same, going on with another parameter's name.
  [[noreturn]] void fail(const char* role, const std::string& problem, const char* other,
                         const std::string& rest) const {
    throw ArgumentError::naming(
        {std::string(name) + ": ", role, " " + problem + " ", other, " " + rest});
  }

  /// Throws unless the enum has a name for the value.
  template <class Enum>
  Enum choice(const char* role, Enum value, Enum last) const {
    if (value > last) fail(role, "has no choice " + std::to_string(static_cast<int>(value)));
    return value;
  }

  void floats(const char* role, const Tensor& tensor) const;
  void on_device_of(const Tensor& x, const char* role, const Tensor& tensor) const;
  /// Floats of that shape, on the device of `x`.
  void beside(const Tensor& x, const char* role, const Tensor& tensor, const Shape& shape) const;
  /// `axis` counted from the start. As in PyTorch, a tensor with no dimensions has the axis 0.
  int axis(const Tensor& x, int axis) const;

  const char* name;
};

constexpr DType working_dtype(DType dtype) { return dtype == f64 ? f64 : f32; }

/// Uninitialised, with no gaps, and with its dimensions in the order in which they lie in `like`.
Tensor empty_in_layout(const Tensor& like);

/// Null for an absent one.
Few<const Tensor*> tensors_of(const OperatorCall& call);

/// The subscripts of a tensor, with upper case for the dimensions from `first` up to `end`.
std::string subscripts_with_whole(const Shape& shape, int first, int end);

}  // namespace kiln::ops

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
  /// Throws a message that goes on to name a second parameter.
  [[noreturn]] void fail(const char* role, const std::string& problem, const char* other,
                         const std::string& rest) const {
    throw ArgumentError::naming(
        {std::string(name) + ": ", role, " " + problem + " ", other, " " + rest});
  }

  /// Throws unless the enum has a name for the value.
  template <class Enum>
  Enum choice(const char* role, Enum value, Enum last) const {
    if (value > last)
      fail(role,
           "is " + std::to_string(static_cast<int>(value)) + ", which is not a value of its enum");
    return value;
  }

  void floats(const char* role, const Tensor& tensor) const;
  void on_device_of(const Tensor& x, const char* role, const Tensor& tensor) const;
  /// Throws unless the tensor holds floats, has that shape and is on the device of `x`.
  void beside(const Tensor& x, const char* role, const Tensor& tensor, const Shape& shape) const;
  /// Returns `axis` counted from the start. As in PyTorch, a tensor with no dimensions has the axis
  /// 0.
  int axis(const Tensor& x, int axis) const;

  const char* name;
};

constexpr DType working_dtype(DType dtype) { return dtype == f64 ? f64 : f32; }

/// Returns an uninitialised dense tensor whose dimensions lie in memory in the same order as those
/// of `like`.
Tensor empty_in_layout(const Tensor& like);

/// Returns the call's tensors, with null for each that is absent.
Few<const Tensor*> tensors_of(const OperatorCall& call);

/// The subscripts of a tensor, with upper case for the dimensions from `first` up to `end`.
std::string subscripts_with_whole(const Shape& shape, int first, int end);

}  // namespace kiln::ops

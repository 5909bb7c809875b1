#pragma once

#include <kiln/formula.h>

namespace kiln::ops {

/// A check that the scalar parameter at `position` meets a condition.
inline Formula::Annotations::Check expect(int position, bool (*holds)(double), const char* rule) {
  return [=](std::span<const Argument> arguments) {
    const Number value = arguments[position].number;
    return holds(value.to_double()) ? "" : std::string(rule) + ", but it is " + value.to_string();
  };
}

inline bool is_not_negative(double value) { return value >= 0; }

}  // namespace kiln::ops

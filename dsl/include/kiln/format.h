/// @file
/// Formatters that let fmt print a dtype, a device and a tensor.
///
/// No other public header includes this one, so only its users need fmt.
#pragma once

#include <fmt/format.h>
#include <kiln/dtype.h>

#include <concepts>

namespace kiln {
class Device;
class Tensor;
}  // namespace kiln

/// @namespace fmt
/// The namespace of the fmt library, whose formatter Kiln specialises.

/// Formats a dtype as its name.
template <>
struct fmt::formatter<kiln::DType> : fmt::formatter<fmt::string_view> {
  /// Writes the name, with the format options of a string.
  auto format(kiln::DType dtype, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(dtype.name(), context);
  }
};

/// Formats a device or a tensor as its `to_string()`.
template <class T>
  requires std::same_as<T, kiln::Device> || std::same_as<T, kiln::Tensor>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
  /// Writes the text, with the format options of a string.
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(value.to_string(), context);
  }
};

// Has fmt print a dtype, a device and a tensor. No other public header includes this one, so only
// its users need fmt.
#pragma once

#include <fmt/format.h>
#include <kiln/dtype.h>

#include <concepts>

namespace kiln {
class Device;
class Tensor;
}  // namespace kiln

template <>
struct fmt::formatter<kiln::DType> : fmt::formatter<fmt::string_view> {
  auto format(kiln::DType dtype, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(dtype.name(), context);
  }
};

template <class T>
  requires std::same_as<T, kiln::Device> || std::same_as<T, kiln::Tensor>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(value.to_string(), context);
  }
};

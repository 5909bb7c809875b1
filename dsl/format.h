// fmt, taught Kiln's types. Private: public headers do not depend on fmt.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kiln/dtype.h>
#include <kiln/error.h>
#include <kiln/shape.h>

#include <string>
#include <string_view>
#include <utility>

namespace kiln {

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Error(fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// "file.cpp:10".
inline std::string to_string(Location at) {
  return fmt::format("{}:{}", at.file_name(), at.line());
}

/// Throws the error that blames a line of the user's source for a kernel's failure.
[[noreturn]] inline void fail_in_kernel(std::string_view kernel, Location at,
                                        std::string_view message) {
  fail("{}: in kernel '{}': {}", to_string(at), kernel, message);
}

}  // namespace kiln

template <>
struct fmt::formatter<kiln::DType> : fmt::formatter<fmt::string_view> {
  auto format(kiln::DType dtype, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(dtype.name(), context);
  }
};

// Errors whose messages fmt makes.
#pragma once

#include <fmt/ranges.h>
#include <kiln/error.h>
#include <kiln/format.h>
#include <kiln/shape.h>

#include <string>
#include <string_view>
#include <utility>

namespace kiln {

/// Throws an error of that class, which is made from its message alone.
template <class Class = Error, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Class(fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// Throws the `ArgumentError` that blames the parameter of that name.
template <class... Arguments>
[[noreturn]] void refuse(std::string_view argument, fmt::format_string<Arguments...> message,
                         Arguments&&... arguments) {
  throw ArgumentError(std::string(argument),
                      fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// "file.cpp:10".
inline std::string to_string(Location at) {
  return fmt::format("{}:{}", at.file_name(), at.line());
}

/// How a message starts that blames a line of the user's source.
inline std::string in_kernel(std::string_view kernel, Location at) {
  return fmt::format("{}: in kernel '{}': ", to_string(at), kernel);
}

[[noreturn]] inline void fail_in_kernel(std::string_view kernel, Location at,
                                        std::string_view message) {
  throw KernelError(std::string(kernel), in_kernel(kernel, at).append(message));
}

}  // namespace kiln

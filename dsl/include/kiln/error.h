/// @file
/// The exceptions that Kiln throws.
#pragma once

#include <functional>
#include <source_location>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// A place in the user's source. A parameter of this type defaults to the caller's line.
using Location = std::source_location;

/// The base of every exception that Kiln throws. The message names the cause and, where they apply,
/// the kernel and the user's file and line. A problem with a file or the cache throws this class
/// itself.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A mistake in a kernel or a formula. It is found while tracing or compiling, or by a device that
/// checks accesses and assertions.
class KernelError : public Error {
 public:
  /// Makes an error about the kernel of that name.
  KernelError(std::string kernel, const std::string& message)
      : Error(message), kernel_(std::move(kernel)) {}

  /// Returns the kernel's name. It is empty if an operation was used outside any kernel.
  const std::string& kernel() const { return kernel_; }

 private:
  std::string kernel_;
};

/// A call was given an argument that it cannot take, and has changed nothing.
class ArgumentError : public Error {
 public:
  /// A function from a parameter's name to the caller's name for it.
  using Rename = std::function<std::string(const std::string&)>;

  /// Makes an error about the parameter named `argument`.
  ArgumentError(std::string argument, const std::string& message);

  /// Makes an error whose message names parameters, so that `renamed` can replace them. Text and
  /// names alternate in `parts`, and the first name is that of the argument at fault.
  ///
  ///     throw ArgumentError::naming({"relu: ", "x", " has no elements"});
  static ArgumentError naming(std::vector<std::string> parts);

  /// Returns the parameter's name. It is empty if no single argument is at fault, as with a wrong
  /// number of arguments.
  const std::string& argument() const { return argument_; }

  /// Returns the same error for a caller that knows the parameters by other names.
  ArgumentError renamed(const Rename& rename) const;

 private:
  std::string argument_;
  std::vector<std::string> parts_;
};

/// A device or its driver is absent, is out of memory, has faulted or has refused a request.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A bug in Kiln itself. The message says so, and has what a bug report needs.
class InternalError : public Error {
 public:
  /// Adds Kiln's version and a request for a report to the description `fault`.
  explicit InternalError(const std::string& fault);
};

}  // namespace kiln
#pragma GCC visibility pop

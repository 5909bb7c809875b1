#pragma once

#include <functional>
#include <source_location>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace kiln {

/// A place in the user's source. Functions default it to their caller's line.
using Location = std::source_location;

/// Everything that Kiln throws. The message names the cause and, where there is one, the kernel
/// and the user's file and line. A problem with a file or the cache is of this class itself.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A mistake in a kernel or a formula. It is found while tracing or compiling, or by a device that
/// checks accesses and assertions.
class KernelError : public Error {
 public:
  KernelError(std::string kernel, const std::string& message)
      : Error(message), kernel_(std::move(kernel)) {}

  /// The kernel's name. It is empty if an operation was used outside any kernel.
  const std::string& kernel() const { return kernel_; }

 private:
  std::string kernel_;
};

/// A call was given an argument that it cannot take, and has changed nothing.
class ArgumentError : public Error {
 public:
  using Rename = std::function<std::string(const std::string&)>;

  ArgumentError(std::string argument, const std::string& message);

  /// A message that names parameters. Text and names take turns, and the first name is that of the
  /// argument at fault: `ArgumentError::naming({"relu: ", "x", " has no elements"})`.
  static ArgumentError naming(std::vector<std::string> parts);

  /// The parameter's name. It is empty if no single argument is at fault, as with a wrong count.
  const std::string& argument() const { return argument_; }

  /// The same error, for a caller that knows the parameters by other names.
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

/// A fault of Kiln's own. The message says so, and gives what a report of it needs.
class InternalError : public Error {
 public:
  explicit InternalError(const std::string& fault);
};

}  // namespace kiln

#include <kiln/error.h>

#include "dsl/format.h"

namespace kiln {

ArgumentError::ArgumentError(std::string argument, const std::string& message)
    : Error(message), argument_(std::move(argument)), parts_{message} {}

ArgumentError ArgumentError::naming(std::vector<std::string> parts) {
  std::string message;
  for (std::size_t i = 0; i < parts.size(); ++i)
    message += i % 2 == 0 ? parts[i] : "'" + parts[i] + "'";
  ArgumentError error(parts.size() > 1 ? parts[1] : "", message);
  error.parts_ = std::move(parts);
  return error;
}

ArgumentError ArgumentError::renamed(const Rename& rename) const {
  std::vector<std::string> parts = parts_;
  for (std::size_t i = 1; i < parts.size(); i += 2) parts[i] = rename(parts[i]);
  ArgumentError error = naming(std::move(parts));
  error.argument_ = rename(argument_);
  return error;
}

InternalError::InternalError(const std::string& fault)
    : Error(
          fmt::format("internal error: {}\nThis is a fault in Kiln {}, not in your program. Please "
                      "report it with this message, the kernel's source and the output of `kiln "
                      "doctor`.",
                      fault, KILN_VERSION)) {}

}  // namespace kiln

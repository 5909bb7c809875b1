#pragma once

#include <kiln/error.h>

#include <string>

namespace kiln::cli {

/// What a check has found wrong with a case. The message starts with the user's line.
struct Fault : Error {
  Fault(std::string kind, const std::string& message) : Error(message), kind(std::move(kind)) {}

  /// For example "race". A smaller trial must have a fault of the same kind.
  std::string kind;
};

}  // namespace kiln::cli

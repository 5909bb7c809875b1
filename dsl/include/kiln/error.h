#pragma once

#include <source_location>
#include <stdexcept>

namespace kiln {

/// A place in the user's source. Functions default it to their caller's line.
using Location = std::source_location;

/// Everything that Kiln throws. The message names the cause and, where there is one, the kernel
/// and the user's file and line.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kiln

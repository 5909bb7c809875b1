#pragma once

#include <kiln/error.h>

#include <cstdint>
#include <string>

namespace kiln::cli {

/// The exit codes beside 0.
enum ExitCode : std::uint8_t {
  exit_failed = 1,
  exit_usage = 2,
  exit_damaged = 3,
  exit_no_match = 4,
};

/// Ends the command with a code of its own. Any other exception gives `exit_failed`.
struct Failure : Error {
  Failure(ExitCode code, const std::string& message) : Error(message), code(code) {}

  ExitCode code;
};

/// Returns what `read` makes of an option. What it throws is a mistake in the command line.
template <class Read>
auto read_option(const Read& read) try {
  return read();
} catch (const Error& error) {
  throw Failure(exit_usage, error.what());
}

}  // namespace kiln::cli

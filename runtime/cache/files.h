// Whole files, safely beside other processes. Failures are thrown with the path and the cause.
#pragma once

#include <kiln/error.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "dsl/private_api.h"

namespace kiln {

/// Holds a file descriptor, which is negative if no file is open.
struct Descriptor {
  explicit Descriptor(int number = -1) : number(number) {}
  ~Descriptor() { reset(-1); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  void reset(int other) {
    if (number >= 0) close(number);
    number = other;
  }

  int number;
};

/// The system refused or failed, which says nothing about what a file holds.
struct SystemError : Error {
  using Error::Error;
};

/// Throws the `SystemError` "could not <action> <path>: <the system's error>".
KILN_PRIVATE_API [[noreturn]] void fail_on(std::string_view action, const std::string& path,
                                           int error = errno);

/// Whether `ulimit -f` allows a file of that size. Writing past it ends the process with a signal.
bool may_write_up_to(std::uint64_t bytes);

/// Returns nothing if there is no such file. Throws if it has more than `max_bytes`.
KILN_PRIVATE_API std::optional<std::string> read_file(const std::string& path,
                                                      std::uint64_t max_bytes);
/// At most the first `bytes` of a file.
std::optional<std::string> read_file_start(const std::string& path, std::uint64_t bytes);

/// Writes `<path>.<16 hexadecimal digits>.tmp` and renames it, so that a reader sees all or
/// nothing. With `mode`, the file has those permissions, whatever the umask.
KILN_PRIVATE_API void publish_file(const std::string& path, std::string_view bytes,
                                   std::optional<mode_t> mode = std::nullopt);

/// Writes all of the bytes to an open file. False, with `errno` set, if it cannot.
KILN_PRIVATE_API bool write_all(int file, std::string_view bytes);

/// Whether a directory's group may write to it.
bool is_shared_with_group(const std::string& directory);

/// Appends the bytes in one piece, even if other processes are appending too.
KILN_PRIVATE_API void append_to_file(const std::string& path, std::string_view bytes);

/// Creates what is missing of the path, for its owner alone.
KILN_PRIVATE_API void create_private_directory(const std::string& path);

}  // namespace kiln

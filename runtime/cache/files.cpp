#include "runtime/cache/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "dsl/format.h"
#include "runtime/support/units.h"

namespace kiln {
namespace {

std::optional<std::string> read_up_to(const std::string& path, std::uint64_t limit, bool whole) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.number < 0 && errno == ENOENT) return std::nullopt;
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_on("read", path);
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path);
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (whole && size > limit) {
    fail("{} is too large: it has {}, and the limit is {}", path, format_size(size),
         format_size(limit));
  }
  std::string bytes(std::min(size, limit), '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.number, &bytes[done], bytes.size() - done));
    if (count < 0) fail_on("read", path);
    if (count == 0) bytes.resize(done);
    done += count;
  }
  return bytes;
}

}  // namespace

void fail_on(std::string_view action, const std::string& path, int error) {
  throw SystemError(
      fmt::format("could not {} {}: {}", action, path, std::generic_category().message(error)));
}

bool may_write_up_to(std::uint64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

bool write_all(int file, std::string_view bytes) {
  if (!may_write_up_to(std::max<off_t>(lseek(file, 0, SEEK_END), 0) + bytes.size())) {
    errno = EFBIG;
    return false;
  }
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file, bytes.data(), bytes.size()));
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

std::optional<std::string> read_file(const std::string& path, std::uint64_t max_bytes) {
  return read_up_to(path, max_bytes, /*whole=*/true);
}

std::optional<std::string> read_file_start(const std::string& path, std::uint64_t bytes) {
  return read_up_to(path, bytes, /*whole=*/false);
}

void append_to_file(const std::string& path, std::string_view bytes) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
  if (file.number < 0 || !write_all(file.number, bytes)) fail_on("write", path);
}

bool is_shared_with_group(const std::string& directory) {
  struct stat status{};
  return stat(directory.c_str(), &status) == 0 && (status.st_mode & S_IWGRP) != 0;
}

void publish_file(const std::string& path, std::string_view bytes, std::optional<mode_t> mode) {
  std::random_device random;
  const std::string temporary = fmt::format("{}.{:08x}{:08x}.tmp", path, random(), random());
  Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file.number < 0) fail_on("write", path);
  if (mode) fchmod(file.number, *mode);
  // A network disk may report a failure only on closing.
  if (!write_all(file.number, bytes) || close(std::exchange(file.number, -1)) != 0 ||
      rename(temporary.c_str(), path.c_str()) != 0) {
    const int error = errno;
    unlink(temporary.c_str());
    fail_on("write", path, error);
  }
}

void create_private_directory(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return;
  const std::string parent = std::filesystem::path(path).parent_path();
  if (errno != ENOENT || parent.empty() || parent == path) fail_on("create", path);
  create_private_directory(parent);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) fail_on("create", path);
}

}  // namespace kiln

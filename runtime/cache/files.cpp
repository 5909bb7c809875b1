#include "runtime/cache/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "dsl/format.h"

namespace kiln {
namespace {

[[noreturn]] void fail_on(std::string_view action, const std::string& path, int error = errno) {
  fail("could not {} {}: {}", action, path, std::generic_category().message(error));
}

struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number;
};

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file, bytes.data(), bytes.size()));
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

std::optional<std::string> read_file(const std::string& path, std::uint64_t max_bytes) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.number < 0 && errno == ENOENT) return std::nullopt;
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_on("read", path);
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path);
  if (std::cmp_greater(status.st_size, max_bytes)) {
    fail("{} has {} bytes, but the limit is {}", path, status.st_size, max_bytes);
  }
  std::string bytes(status.st_size, '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.number, &bytes[done], bytes.size() - done));
    if (count < 0) fail_on("read", path);
    if (count == 0) bytes.resize(done);
    done += count;
  }
  return bytes;
}

void publish_file(const std::string& path, std::string_view bytes) {
  std::random_device random;
  const std::string temporary = fmt::format("{}.{:08x}{:08x}.tmp", path, random(), random());
  Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file.number < 0) fail_on("write", path);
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

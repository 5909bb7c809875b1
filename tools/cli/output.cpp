#include "tools/cli/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <filesystem>
#include <thread>
#include <vector>

#include "dsl/format.h"
#include "runtime/cache/files.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

/// A process runs one command.
std::vector<std::string> inputs;

/// A pipe's reader may have been started at the same moment, so it is waited for, but not for ever.
void write_into(const std::string& path, std::string_view bytes) {
  Descriptor file;
  for (int tries = 0; tries < 40; ++tries) {
    file.reset(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    if (file.number >= 0 || errno != ENXIO) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (file.number < 0 && errno == ENXIO)
    fail("{} is not a plain file, and nothing reads from it", path);
  if (file.number < 0 || fcntl(file.number, F_SETFL, 0) != 0 || !write_all(file.number, bytes))
    fail_on("write", path);
}

}  // namespace

void note_input(const std::string& path) { inputs.push_back(path); }

void check_is_no_input(const std::string& path) {
  std::error_code missing;
  for (const std::string& input : inputs) {
    if (fs::equivalent(input, path, missing))
      fail("{} is an input, so it is not overwritten", path);
  }
}

void write_output(const std::string& path, std::string_view bytes) {
  check_is_no_input(path);
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) fail_on("write", path);
  if (exists && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)))
    return write_into(path, bytes);
  if (exists && !S_ISREG(status.st_mode))
    fail("{} is not a plain file, so it is not replaced", path);
  if (exists && access(path.c_str(), W_OK) != 0) fail_on("write", path);
  fs::path file = path;
  while (fs::is_symlink(file)) {
    // As with /dev/stdout, the name stands for a file that someone holds open.
    if (fs::weakly_canonical(file.parent_path()).string().starts_with("/proc/"))
      return append_to_file(path, bytes);
    file = file.parent_path() / fs::read_symlink(file);
  }
  publish_file(file, bytes, exists ? std::optional<mode_t>(status.st_mode & 0777) : std::nullopt);
}

}  // namespace kiln::cli

#include "runtime/cache/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "dsl/format.h"
#include "runtime/cache/files.h"
#include "runtime/cache/ledger.h"
#include "runtime/support/threads.h"
#include "runtime/support/units.h"

namespace kiln {
namespace {

std::chrono::system_clock::time_point time_of(const timespec& time) {
  using std::chrono::seconds;
  // The clock's nanoseconds span less than what a file system can hold.
  return std::chrono::system_clock::time_point(
      seconds(std::clamp<std::int64_t>(time.tv_sec, 0, 1LL << 33)) +
      std::chrono::nanoseconds(time.tv_nsec));
}

}  // namespace

std::uint64_t total_bytes(std::span<const StoredFile> files) {
  std::uint64_t bytes = 0;
  for (const StoredFile& file : files) bytes += file.bytes;
  return bytes;
}

CacheDirectory::CacheDirectory(std::string path) : Source(std::move(path)) {
  if (this->path().empty())
    fail("there is no cache directory: neither KILN_CACHE_DIR nor HOME is set");
}

std::vector<StoredFile> CacheDirectory::files() const {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path().c_str()), closedir);
  if (directory == nullptr && errno == ENOENT) return {};
  if (directory == nullptr) fail_on("read", path());
  std::vector<StoredFile> found;
  while (const dirent* file = readdir(directory.get())) {
    if (const auto kind = kind_of_file(file->d_name)) found.push_back({file->d_name, *kind, 0, {}});
  }
  parallel_for(std::ssize(found), 1024, [&](std::int64_t begin, std::int64_t end) {
    for (StoredFile& file : std::span(found).subspan(begin, end - begin)) {
      struct stat status{};
      const bool regular =
          fstatat(dirfd(directory.get()), file.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
          S_ISREG(status.st_mode);
      file.bytes = status.st_size;
      file.last_use = time_of(status.st_mtim);
      if (!regular) file.name.clear();
    }
  });
  std::erase_if(found, [](const StoredFile& file) { return file.name.empty(); });
  return found;
}

std::optional<std::string> CacheDirectory::read(const std::string& name) const {
  return read_file(path_of(name), max_file_bytes);
}

std::optional<std::string> CacheDirectory::read_start(const std::string& name,
                                                      std::size_t bytes) const {
  return read_file_start(path_of(name), bytes);
}

void CacheDirectory::check_trust() const {
  struct stat status{};
  if (stat(path().c_str(), &status) == 0 && (status.st_mode & S_IWOTH) != 0) {
    fail(
        "anyone may write to {0}, so code from it is not run; choose a private directory, or "
        "check what is in it and run `chmod o-w {0}`",
        path());
  }
}

void CacheDirectory::touch(const std::string& name) const {
  utimensat(AT_FDCWD, path_of(name).c_str(), nullptr, 0);
}

bool CacheDirectory::holds_other_version(const std::string& name) const try {
  return is_other_version(read_start(name, 64).value_or(""));
} catch (const Error&) {
  return false;
}

std::vector<StoredFile> CacheDirectory::excess(std::vector<StoredFile> files,
                                               std::uint64_t max_bytes) const {
  if (total_bytes(files) <= max_bytes) return {};
  std::erase_if(files, [&](const StoredFile& file) { return holds_other_version(file.name); });
  std::ranges::sort(files, {}, &StoredFile::last_use);
  std::size_t count = 0;
  for (std::uint64_t bytes = total_bytes(files); bytes > max_bytes;) bytes -= files[count++].bytes;
  files.resize(count);
  return files;
}

std::uint64_t CacheDirectory::retained_bytes(std::uint64_t max_bytes) { return max_bytes / 10 * 9; }

void CacheDirectory::write(const std::string& name, std::string_view bytes,
                           std::uint64_t max_bytes) const {
  const std::uint64_t room = max_bytes - std::min<std::uint64_t>(max_bytes, Ledger::file_bytes);
  if (bytes.size() > room) {
    fail("a file of {} does not fit in KILN_CACHE_MAX_SIZE, which is {}", format_size(bytes.size()),
         format_size(max_bytes));
  }
  create_private_directory(path());
  check_trust();
  if (holds_other_version(name)) {
    fail("{} is of another format version, and is left as it is", path_of(name));
  }

  const Ledger ledger(path());
  std::optional<std::uint64_t> used = ledger.read();
  if (!used || *used + bytes.size() > room) {
    std::vector<StoredFile> others = files();
    std::erase_if(others, [&](const StoredFile& file) { return file.name == name; });
    used = total_bytes(others);
    if (*used + bytes.size() > room) {
      const std::uint64_t kept = std::min(retained_bytes(max_bytes), room - bytes.size());
      const std::vector<StoredFile> evicted = excess(std::move(others), kept);
      unlink_all(evicted);
      used = std::min(*used - total_bytes(evicted), kept);
    }
  }
  // Counted first: if this process dies, the ledger is too high, which only brings a count forward.
  ledger.write(*used + bytes.size());
  // Marking a file as used takes the right to write to it.
  publish_file(path_of(name), bytes,
               is_shared_with_group(path()) ? std::optional<mode_t>(0660) : std::nullopt);
}

void CacheDirectory::remove(std::span<const StoredFile> files) const {
  const Ledger ledger(path());
  unlink_all(files);
  ledger.erase();
}

void CacheDirectory::unlink_all(std::span<const StoredFile> files) const {
  for (const StoredFile& file : files) {
    const std::string path = path_of(file.name);
    if (unlink(path.c_str()) != 0 && errno != ENOENT) fail_on("remove", path);
  }
}

}  // namespace kiln

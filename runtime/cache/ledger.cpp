#include "runtime/cache/ledger.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <charconv>
#include <thread>

#include "dsl/format.h"
#include "runtime/support/log.h"

namespace kiln {

Ledger::Ledger(const std::string& directory) : path_(directory + "/.kiln-size") {
  constexpr double patience_ms = 2000;
  for (const Stopwatch waited; waited.milliseconds() < patience_ms;) {
    file_.reset(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (file_.number < 0) return;
    if (is_shared_with_group(directory)) fchmod(file_.number, 0660);
    if (flock(file_.number, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      continue;
    }
    // The holder before may have erased the file that is open here.
    struct stat opened{};
    struct stat named{};
    if (fstat(file_.number, &opened) != 0) return;
    if (stat(path_.c_str(), &named) == 0 && named.st_ino == opened.st_ino) return;
  }
}

// Closing is not enough: a child that was forked meanwhile shares the lock.
Ledger::~Ledger() { flock(file_.number, LOCK_UN); }

std::optional<std::uint64_t> Ledger::read() const {
  std::array<char, file_bytes> text{};
  if (pread(file_.number, text.data(), text.size(), 0) != file_bytes) return std::nullopt;
  std::int64_t bytes = -1;
  const bool whole = std::from_chars(text.begin(), text.end(), bytes).ptr == &text.back();
  return whole && bytes >= 0 ? std::optional<std::uint64_t>(bytes) : std::nullopt;
}

void Ledger::write(std::uint64_t bytes) const {
  const std::string text = fmt::format("{:0{}}\n", bytes, file_bytes - 1);
  const bool written = may_write_up_to(file_bytes) &&
                       pwrite(file_.number, text.data(), text.size(), 0) == file_bytes;
  if (!written) erase();
}

void Ledger::erase() const { unlink(path_.c_str()); }

}  // namespace kiln

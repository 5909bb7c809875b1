#include "tools/cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

namespace kiln::cli {
namespace {

constexpr const char* erase_line = "\r\033[K";
constexpr std::size_t width = 30;

}  // namespace

Progress::Progress(std::size_t total) : total_(total), shown_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (shown_) std::fputs(erase_line, stderr);
}

void Progress::advance(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  ++done_;
  if (!shown_) return;
  fmt::print(stderr, "{}[{:{}}] {}/{} {:.30}", erase_line, std::string(done_ * width / total_, '#'),
             width, done_, total_, label);
}

}  // namespace kiln::cli

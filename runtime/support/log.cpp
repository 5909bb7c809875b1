#include "runtime/support/log.h"

#include <cstdio>
#include <mutex>
#include <set>

#include "dsl/format.h"
#include "runtime/support/process.h"

namespace kiln {

void warn_once(std::string_view topic, std::string_view message) {
  static constinit Mutex mutex;
  const std::scoped_lock lock(mutex);
  static std::set<std::string> seen;
  if (seen.emplace(topic).second)
    std::fputs(fmt::format("kiln: warning: {}\n", message).c_str(), stderr);
}

void log_event(std::string_view event, double milliseconds, std::string_view subject,
               std::string_view reason) {
  if (!logging()) return;
  const std::string line =
      fmt::format("kiln: {:8} {:7.2f} ms  {}: {}\n", event, milliseconds, subject, reason);
  std::fputs(line.c_str(), stderr);
}

}  // namespace kiln

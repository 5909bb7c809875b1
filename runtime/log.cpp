#include "runtime/log.h"

#include <cstdio>
#include <mutex>
#include <set>

#include "dsl/format.h"

namespace kiln {

void warn_once(std::string_view topic, std::string_view message) {
  static std::mutex mutex;
  static auto& seen = *new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  if (seen.emplace(topic).second)
    std::fputs(fmt::format("kiln: warning: {}\n", message).c_str(), stderr);
}

}  // namespace kiln

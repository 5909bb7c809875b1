#pragma once

#include <kiln/settings.h>

#include <chrono>
#include <string_view>

#include "dsl/private_api.h"

namespace kiln {

/// Writes to standard error, the first time for each `topic`.
KILN_PRIVATE_API void warn_once(std::string_view topic, std::string_view message);

inline bool logging(LogLevel level = LogLevel::on) { return settings().log >= level; }

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Writes a line such as "kiln: hit 0.08 ms relu(...): in /cache", if logging is on.
void log_event(std::string_view event, double milliseconds, std::string_view subject,
               std::string_view reason);

}  // namespace kiln

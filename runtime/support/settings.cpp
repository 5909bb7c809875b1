#include <kiln/settings.h>

#include <atomic>
#include <cstdlib>
#include <list>
#include <mutex>

#include "runtime/support/environment.h"
#include "runtime/support/process.h"

namespace kiln {
namespace {

std::atomic<const Settings*> current;
constinit Mutex mutex;

/// Every version is kept, so that a launch reads the settings with no lock.
const Settings& publish(const Settings& settings, bool replace) {
  const std::scoped_lock lock(mutex);
  static std::list<Settings> versions;
  if (replace || versions.empty()) current = &versions.emplace_back(settings);
  return versions.back();
}

}  // namespace

const Settings& settings() {
  const Settings* published = current.load(std::memory_order_acquire);
  return published != nullptr ? *published : publish(read_settings(std::getenv), /*replace=*/false);
}

void configure(const Settings& settings) { publish(settings, /*replace=*/true); }

}  // namespace kiln

#include <kiln/cache.h>
#include <kiln/settings.h>

#include <algorithm>
#include <filesystem>

#include "dsl/format.h"
#include "runtime/cache/code_cache.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/support/background.h"
#include "runtime/support/log.h"

namespace kiln::cache {

Preloaded preload(const std::string& path, Device device) {
  // Tuning results are read later, when the working directory may be another.
  std::error_code ignored;
  const std::string source = std::filesystem::absolute(path, ignored);
  Backend& backend = Backend::of(device);
  const std::vector<Item> items = open_source(source).items(Source::Depth::checksum);
  if (Settings changed = settings(); std::ranges::count(changed.cache_sources, source) == 0) {
    changed.cache_sources.push_back(source);
    configure(changed);
  }

  Preloaded counts;
  for (const Item& item : items) {
    if (item.entry() == nullptr) continue;
    const EntryInfo& info = item.entry()->info;
    if (info.target != backend.target()) {
      ++counts.for_other_targets;
    } else if (info.is_stale()) {
      ++counts.stale;
    } else {
      backend.preload(info);
      ++counts.loaded;
    }
  }
  if (counts.stale != 0 && counts.loaded == 0) {
    warn_once("stale " + path,
              fmt::format("the code in {0} is from another build of Kiln; `kiln cache warm --from "
                          "{0}` builds it again",
                          path));
  }
  return counts;
}

void freeze() {
  Settings changed = settings();
  changed.frozen = true;
  configure(changed);
}

void wait_for_compiles() { background::finish(); }

}  // namespace kiln::cache

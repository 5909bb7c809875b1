#include "runtime/cache/disk_cache.h"

#include <kiln/settings.h>

#include <functional>

#include "dsl/format.h"
#include "runtime/cache/directory.h"
#include "runtime/support/log.h"
#include "runtime/support/once_map.h"

namespace kiln {
namespace {

constinit OnceMap<std::string, std::unique_ptr<Source>, 1> sources;

/// Calls `visit` on each place that may be read, until it returns true. Returns why one may not.
std::string for_each_source(
    const std::function<bool(const Source&, const CacheDirectory*)>& visit) {
  const Settings& current = settings();
  std::string problem = current.disk_cache ? "" : "the disk cache is off";
  try {
    if (current.disk_cache) {
      const CacheDirectory directory(current.cache_directory);
      directory.check_trust();
      if (visit(directory, &directory)) return problem;
    }
  } catch (const Error& error) {
    problem = error.what();
  }
  for (const std::string& path : current.cache_sources) {
    try {
      if (visit(open_source(path), nullptr)) break;
    } catch (const Error& error) {
      problem = error.what();
      warn_once("source " + path, fmt::format("a cache source is not used: {}", problem));
    }
  }
  return problem;
}

bool lacks_cubin(const FileContents& contents) {
  const Entry* entry = std::get_if<Entry>(&contents);
  return entry != nullptr && entry->info.is_for_gpu() && entry->cubin.empty();
}

}  // namespace

const Source& open_source(const std::string& path) {
  const Source& source = *sources.get(0, path, [&] { return Source::open(path); });
  source.check_trust();
  return source;
}

Lookup find_on_disk(const std::string& name) {
  Lookup lookup;
  std::string fault;
  const std::string problem =
      for_each_source([&](const Source& source, const CacheDirectory* writable) {
        try {
          const std::optional<std::string> bytes = source.read(name);
          if (!bytes) return false;
          lookup = {parse_file(name, *bytes), "in " + source.path()};
        } catch (const Error& error) {
          fault = fmt::format("{}/{} is of no use: {}", source.path(), name, error.what());
          return false;
        }
        if (writable != nullptr) writable->touch(name);
        return !lacks_cubin(*lookup.contents);
      });
  if (!lookup.contents) lookup.remark = fault.empty() ? problem : fault;
  return lookup;
}

void store_on_disk(const std::string& name, std::string_view bytes) try {
  const Settings& current = settings();
  if (current.disk_cache)
    CacheDirectory(current.cache_directory).write(name, bytes, current.cache_max_size);
} catch (const Error& error) {
  warn_once("cache", fmt::format("compiled kernels are not being cached: {}", error.what()));
}

std::string compare_with_disk(const EntryInfo& info) {
  std::string nearest_key;
  std::vector<Difference> nearest;
  for_each_source([&](const Source& source, const CacheDirectory*) {
    for (const Item& item : source.items()) {
      if (item.entry() == nullptr || item.entry()->info.kernel != info.kernel) continue;
      std::vector<Difference> found = differences(item.entry()->info, info);
      if (found.empty() || (!nearest.empty() && found.size() >= nearest.size())) continue;
      nearest_key = item.key().substr(0, short_key_length);
      nearest = std::move(found);
    }
    return false;
  });
  if (nearest.empty()) return "no variant of the kernel is cached";
  std::vector<std::string> parts;
  parts.reserve(nearest.size());
  for (const auto& [what, cached, wanted] : nearest) {
    parts.push_back(fmt::format("{} {}, not {}", what, cached, wanted));
  }
  return fmt::format("the nearest entry, {}, has {}", nearest_key, fmt::join(parts, "; "));
}

}  // namespace kiln

// The subcommands that remove files. None removes a file of another format version.
#include <kiln/settings.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "dsl/format.h"
#include "tools/cli/cache/items.h"
#include "tools/cli/failure.h"
#include "tools/cli/table.h"
#include "tools/cli/user_library.h"

namespace kiln::cli {
namespace {

bool is_foreign(const Item& item) { return item.state == Item::State::other_version; }

std::vector<StoredFile> leftovers_in(const CacheDirectory& directory) {
  std::vector<StoredFile> files = directory.files();
  std::erase_if(files, [](const StoredFile& file) { return file.kind != FileKind::leftover; });
  return files;
}

void remove_and_report(const CacheDirectory& directory, const std::vector<Item>& items,
                       std::vector<StoredFile> files, const CacheOptions& options) {
  files.insert(files.end(), items.begin(), items.end());
  if (!options.dry_run) directory.remove(files);
  if (options.json) {
    Json json = count_files(files);
    json["dry_run"] = options.dry_run;
    json["keys"] = Json::array();
    for (const Item& item : items) json["keys"].push_back(item.key());
    return print_json(json);
  }
  if (options.dry_run && !items.empty()) print_items(items);
  fmt::print("{} {}.\n", options.dry_run ? "Would remove" : "Removed", summarize(files));
}

}  // namespace

void cache_verify(const CacheOptions& options) {
  const std::unique_ptr<Source> source = source_of(options);
  const std::vector<Item> items = source->items(Source::Depth::checksum);
  std::vector<StoredFile> damaged;
  Json json{{"checked", items.size()}, {"damaged", Json::array()}, {"fixed", options.fix}};
  for (const Item& item : items) {
    if (item.state != Item::State::damaged) continue;
    damaged.push_back(item);
    json["damaged"].push_back(describe(item));
    if (!options.json) fmt::print("{} is damaged: {}\n", item.name, item.problem);
  }
  if (options.fix && !damaged.empty()) directory_of(options).remove(damaged);

  if (options.json) {
    print_json(json);
  } else {
    fmt::print("Checked {}: {} damaged{}.\n", counted(items.size(), "file", "files"),
               damaged.size(), options.fix && !damaged.empty() ? ", and removed" : "");
  }
  if (!damaged.empty() && !options.fix) {
    throw Failure(exit_damaged,
                  "the cache has damaged files; `kiln cache verify --fix` removes them");
  }
  const auto unreadable = std::ranges::find(items, Item::State::unreadable, &Item::state);
  if (unreadable != items.end()) fail("not every file was checked: {}", unreadable->problem);
}

void cache_rm(const CacheOptions& options) {
  if (options.keys.empty() && !has_filters(options)) {
    throw Failure(
        exit_usage,
        "rm needs a key, or a filter such as --kernel NAME; `kiln cache clear` removes everything");
  }
  const CacheDirectory directory = directory_of(options);
  std::vector<Item> items = directory.items();
  std::set<std::string> named;
  for (const std::string& key : options.keys) {
    const Item& item = find_key(items, key);
    if (is_foreign(item)) fail("{} is left alone: {}", item.key(), item.problem);
    named.insert(item.name);
  }
  std::erase_if(items, [&](const Item& item) {
    return is_foreign(item) || (!named.empty() && !named.contains(item.name));
  });
  items = select(std::move(items), options);
  if (items.empty()) throw Failure(exit_no_match, "nothing in the cache matches");
  remove_and_report(directory, items, {}, options);
}

void cache_prune(const CacheOptions& options) {
  const std::uint64_t max_bytes = options.max_size
                                      ? read_option([&] { return parse_size(*options.max_size); })
                                      : settings().cache_max_size;
  const std::chrono::seconds max_age =
      options.older_than ? read_option([&] { return parse_age(*options.older_than); })
                         : std::chrono::seconds::max();
  const CacheDirectory directory = directory_of(options);
  std::vector<Item> items = directory.items();
  std::erase_if(items, is_foreign);

  const auto now = std::chrono::system_clock::now();
  const auto is_unwanted = [&](const Item& item) {
    return std::chrono::floor<std::chrono::seconds>(now - item.last_use) >= max_age ||
           (options.stale && item.state == Item::State::stale);
  };
  std::vector<StoredFile> wanted;
  std::ranges::remove_copy_if(items, std::back_inserter(wanted), is_unwanted);
  std::set<std::string> excess;
  for (const StoredFile& file : directory.excess(wanted, max_bytes)) excess.insert(file.name);
  std::erase_if(
      items, [&](const Item& item) { return !is_unwanted(item) && !excess.contains(item.name); });
  remove_and_report(directory, items, leftovers_in(directory), options);
}

void cache_clear(const CacheOptions& options) {
  const CacheDirectory directory = directory_of(options);
  std::vector<Item> items = directory.items();
  const std::size_t foreign = std::erase_if(items, is_foreign);
  remove_and_report(directory, items, leftovers_in(directory), options);
  for (const std::filesystem::path& build : cached_builds(directory.path())) {
    if (!options.dry_run) std::filesystem::remove(build);
  }
  if (foreign != 0)
    fmt::print(stderr, "Left {} of another format version.\n", counted(foreign, "file", "files"));
}

}  // namespace kiln::cli

#include "runtime/cache/source.h"

#include <algorithm>
#include <filesystem>

#include "runtime/cache/bundle.h"
#include "runtime/cache/directory.h"
#include "runtime/cache/files.h"
#include "runtime/support/threads.h"

namespace kiln {

std::unique_ptr<Source> Source::open(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return std::make_unique<CacheDirectory>(path);
  return std::make_unique<Bundle>(path);
}

std::optional<Item> Source::inspect(const StoredFile& file, Depth depth) const {
  constexpr std::size_t usual_header_bytes = 2048;
  Item item{file};
  try {
    if (depth == Depth::header) {
      const std::optional<std::string> start = read_start(file.name, usual_header_bytes);
      if (!start) return std::nullopt;  // Another process has removed it.
      if (!holds_header(*start)) return inspect(file, Depth::checksum);
      item.contents = parse_header(file.name, *start, file.bytes);
    } else {
      const std::optional<std::string> bytes = read(file.name);
      if (!bytes) return std::nullopt;
      item.contents = parse_file(file.name, *bytes);
      if (const Entry* entry = item.entry()) item.contents = Entry{entry->info};
    }
    if (item.entry() != nullptr && item.entry()->info.is_stale()) item.state = Item::State::stale;
  } catch (const OtherVersion& error) {
    item.state = Item::State::other_version;
    item.problem = error.what();
  } catch (const SystemError& error) {
    item.state = Item::State::unreadable;
    item.problem = error.what();
  } catch (const Error& error) {
    // The file may have been replaced since its size was taken.
    if (depth == Depth::header) return inspect(file, Depth::checksum);
    item.state = Item::State::damaged;
    item.problem = error.what();
  }
  return item;
}

std::vector<Item> Source::items(Depth depth) const {
  std::vector<StoredFile> stored = files();
  std::erase_if(stored, [](const StoredFile& file) { return file.kind == FileKind::leftover; });
  std::ranges::sort(stored, {}, &StoredFile::name);
  std::vector<Item> found(stored.size());
  parallel_for(std::ssize(stored), 256, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      found[i] = inspect(stored[i], depth).value_or(Item{});
  });
  std::erase_if(found, [](const Item& item) { return item.name.empty(); });
  return found;
}

}  // namespace kiln

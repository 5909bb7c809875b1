#include "tools/cli/cache/items.h"

#include <fmt/chrono.h>
#include <kiln/settings.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "dsl/text.h"
#include "runtime/cache/bundle.h"
#include "runtime/launch/registry.h"
#include "runtime/support/units.h"
#include "tools/cli/failure.h"
#include "tools/cli/load.h"
#include "tools/cli/table.h"
#include "tools/cli/variant_options.h"

namespace kiln::cli {
namespace {

/// Joins the dtypes with commas, or returns just one if all pointers share it.
std::string short_dtypes(const NamedValues& dtypes) {
  std::vector<std::string_view> names(dtypes.size());
  std::ranges::transform(dtypes, names.begin(), &NamedValue::value);
  if (!names.empty() && std::ranges::count(names, names.front()) == std::ssize(names))
    names.resize(1);
  return fmt::to_string(fmt::join(names, ","));
}

std::string remark_on(const Item& item) {
  if (const TuningResult* tuning = item.tuning()) return "tuned for " + tuning->bucket();
  const Entry* entry = item.entry();
  if (entry == nullptr) return std::string(to_string(item.state));
  const IndexForm indices = entry->info.indices;
  return fmt::format(
      "{} warps, alignment {}{}{}", entry->info.num_warps, to_string(entry->info.alignment),
      indices == IndexForm::wide ? "" : fmt::format(", {} indices", to_string(indices)),
      item.state == Item::State::stale ? ", stale" : "");
}

std::size_t count_of(std::span<const StoredFile> files, FileKind kind) {
  return std::ranges::count(files, kind, &StoredFile::kind);
}

}  // namespace

std::unique_ptr<Source> source_of(const CacheOptions& options) try {
  if (options.place) return Source::open(*options.place);
  return std::make_unique<CacheDirectory>(settings().cache_directory);
} catch (const BadBundle& error) {
  throw Failure(exit_damaged, error.what());
}

CacheDirectory directory_of(const CacheOptions& options) {
  const std::string path = options.place ? *options.place : settings().cache_directory;
  if (options.place && path.empty()) throw Failure(exit_usage, "--dir is empty");
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored))
    fail("{} is a file, but this command needs a directory", path);
  return CacheDirectory(path);
}

bool is_named(const std::string& kernel, const std::vector<std::string>& patterns) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return !kernel.empty() && names_kernel(pattern, kernel);
         });
}

bool has_filters(const CacheOptions& options) {
  return !options.kernels.empty() || !options.load.empty() || !options.dtypes.empty() ||
         !options.constants.empty() || !options.architectures.empty() || !options.kind.empty() ||
         options.stale;
}

std::vector<Item> select(std::vector<Item> items, const CacheOptions& options) {
  if (!has_filters(options)) return items;
  const BindingOptions bindings(options.dtypes, options.constants);
  const std::vector<std::string> targets = parse_architectures(options.architectures);
  std::vector<std::string> names = options.kernels;
  for (const Kernel* kernel : load_kernels(options.load)) {
    if (options.kernels.empty()) names.push_back(kernel->name());
  }
  if (names.empty() && !options.load.empty()) return {};
  std::erase_if(items, [&](const Item& item) {
    const Subject subject(item);
    return !is_named(subject.kernel, names) ||
           !bindings.match(subject.kernel, subject.dtypes, subject.constants) ||
           (!targets.empty() && std::ranges::count(targets, subject.target) == 0) ||
           options.kind == (item.kind == FileKind::entry ? "tuning" : "code") ||
           (options.stale && item.state != Item::State::stale);
  });
  return items;
}

const Item& find_key(const std::vector<Item>& items, const std::string& prefix) {
  if (prefix.empty()) throw Failure(exit_usage, "a key cannot be empty");
  const auto fits = [start = lower_case(prefix)](const Item& item) {
    return item.name.starts_with(start);
  };
  const auto count = std::ranges::count_if(items, fits);
  if (count == 0) {
    throw Failure(exit_no_match,
                  fmt::format("no key starts with '{}'; `kiln cache list` shows the keys", prefix));
  }
  if (count > 1) {
    throw Failure(
        exit_usage,
        fmt::format("{} keys start with '{}'; give more of the one that you mean", count, prefix));
  }
  return *std::ranges::find_if(items, fits);
}

Subject::Subject(const Item& item) {
  const auto take = [&](const auto& from) {
    std::tie(kernel, dtypes, constants, target) =
        std::tie(from.kernel, from.dtypes, from.constants, from.target);
  };
  if (const Entry* entry = item.entry()) take(entry->info);
  if (const TuningResult* tuning = item.tuning()) {
    take(*tuning);
    constants = constants + tuning->candidates[tuning->winner].config;
  }
}

std::string_view to_string(Item::State state) {
  constexpr std::array names{"ok", "stale", "damaged", "other version", "unreadable"};
  return names[static_cast<std::size_t>(state)];
}

std::string last_use_of(const StoredFile& file) {
  const auto age = std::chrono::system_clock::now() - file.last_use;
  return format_age(std::chrono::duration_cast<std::chrono::seconds>(age)) + " ago";
}

Json describe(const Item& item) {
  Json json = Json::object();
  if (const Entry* entry = item.entry()) json = to_json(entry->info);
  if (const TuningResult* tuning = item.tuning()) json = to_json(*tuning);
  if (!item.contents) json["problem"] = item.problem;
  json["key"] = item.key();
  json["kind"] = item.kind == FileKind::entry ? "code" : "tuning";
  json["state"] = to_string(item.state);
  json["size"] = item.bytes;
  json["last_use"] =
      fmt::format("{:%FT%T}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(item.last_use)));
  return json;
}

void print_items(std::span<const Item> items) {
  std::vector<Row> rows{
      {"KEY", "KERNEL", "DTYPES", "CONSTANTS", "TARGET", "SIZE", "LAST USE", "VARIANT"}};
  for (const Item& item : items) {
    const Subject subject(item);
    Row& row = rows.emplace_back(Row{item.key().substr(0, short_key_length), subject.kernel,
                                     short_dtypes(subject.dtypes), join(subject.constants, ","),
                                     subject.target, format_size(item.bytes), last_use_of(item),
                                     remark_on(item)});
    std::ranges::replace(row, std::string(), std::string("-"));
  }
  print_table(rows, "<<<<<>>");
}

void print_json(const Json& json) { fmt::print("{}\n", dump(json, 2)); }

std::string summarize(std::span<const StoredFile> files) {
  std::string text = counted(count_of(files, FileKind::entry), "entry", "entries");
  if (const std::size_t count = count_of(files, FileKind::tuning))
    text += " and " + counted(count, "tuning result", "tuning results");
  if (const std::size_t count = count_of(files, FileKind::leftover))
    text += " and " + counted(count, "leftover", "leftovers");
  return fmt::format("{} ({})", text, format_size(total_bytes(files)));
}

Json count_files(std::span<const StoredFile> files) {
  return {{"entries", count_of(files, FileKind::entry)},
          {"tunings", count_of(files, FileKind::tuning)},
          {"leftovers", count_of(files, FileKind::leftover)},
          {"bytes", total_bytes(files)}};
}

}  // namespace kiln::cli

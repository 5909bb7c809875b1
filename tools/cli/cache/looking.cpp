// The subcommands that change nothing.
#include <kiln/settings.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/support/units.h"
#include "tools/cli/cache/items.h"
#include "tools/cli/failure.h"
#include "tools/cli/table.h"

namespace kiln::cli {
namespace {

void sort_items(std::vector<Item>& items, const CacheOptions& options) {
  const auto by = [&](auto projection) {
    std::vector<std::pair<decltype(projection(items[0])), std::size_t>> order;
    order.reserve(items.size());
    for (const Item& item : items) order.emplace_back(projection(item), order.size());
    std::ranges::sort(order);
    std::vector<Item> sorted;
    sorted.reserve(items.size());
    for (const auto& [rank, index] : order) sorted.push_back(std::move(items[index]));
    items = std::move(sorted);
  };
  if (options.sort == "used")
    by([](const Item& item) { return -item.last_use.time_since_epoch().count(); });
  if (options.sort == "size")
    by([](const Item& item) { return -static_cast<std::int64_t>(item.bytes); });
  if (options.sort == "kernel") by([](const Item& item) { return Subject(item).kernel; });
  if (options.sort == "target") by([](const Item& item) { return Subject(item).target; });
  if (options.reverse) std::ranges::reverse(items);
}

/// The item with its code. Throws if it cannot be read.
Item read_whole(const Source& source, Item item) {
  const std::optional<std::string> bytes = source.read(item.name);
  if (!bytes) throw Failure(exit_no_match, item.key() + " has just been removed");
  try {
    item.contents = parse_file(item.name, *bytes);
  } catch (const OtherVersion& error) {
    fail("{} cannot be read: {}", item.key(), error.what());
  } catch (const Error& error) {
    throw Failure(exit_damaged, fmt::format("{} is damaged: {}", item.key(), error.what()));
  }
  return item;
}

std::vector<Row> rows_of(const Entry& entry) {
  const EntryInfo& info = entry.info;
  std::vector<Row> rows{
      {"alignment", std::string(to_string(info.alignment))},
      {"indices", std::string(to_string(info.indices))},
      {"warps", std::to_string(info.num_warps)},
      {"multiply-add", info.fuse_multiply_add ? "may fuse" : "not fused"},
      {"line info", info.line_info ? "on" : "off"},
      {"symbol", info.symbol},
      {"trace", info.trace_hash},
      {"compiler build", info.build_id + (info.is_stale() ? " (stale: not this Kiln's)" : "")},
      {"compile time", fmt::format("{:.1f} ms", info.compile_ms)},
      {info.is_for_gpu() ? "PTX" : "object code", format_size(entry.code.size())}};
  if (!info.is_for_gpu()) return rows;
  rows.push_back({"cubin", entry.cubin.empty() ? "none yet; the driver will compile once"
                                               : format_size(entry.cubin.size())});
  const auto known = [&](auto show) {
    return info.resources ? show(*info.resources) : "unknown without a cubin";
  };
  rows.push_back(
      {"registers", known([](auto use) { return fmt::format("{} a thread", use.registers); })});
  rows.push_back({"shared memory", known([](auto use) { return format_size(use.shared_bytes); })});
  rows.push_back({"local memory", known([](auto use) { return format_size(use.local_bytes); })});
  return rows;
}

std::vector<Row> rows_of(const TuningResult& tuning) {
  std::vector<Row> rows{{"device", tuning.device}, {"sizes", tuning.bucket()}};
  for (std::size_t i = 0; i < tuning.candidates.size(); ++i) {
    const TuningResult::Candidate& candidate = tuning.candidates[i];
    rows.push_back({i == tuning.winner ? "winner" : "candidate",
                    fmt::format("{}: {}", join(candidate.config), candidate.outcome())});
  }
  return rows;
}

}  // namespace

void cache_path(const CacheOptions& options) {
  const std::string path = directory_of(options).path();
  if (options.json) return print_json({{"path", path}});
  fmt::print("{}\n", path);
}

void cache_stats(const CacheOptions& options) {
  const std::unique_ptr<Source> source = source_of(options);
  const std::vector<StoredFile> files = source->files();
  std::map<Item::State, std::size_t> states;
  std::map<std::string, std::vector<StoredFile>> kernels;
  for (const Item& item : source->items()) {
    ++states[item.state];
    if (item.contents) kernels[Subject(item).kernel].push_back(item);
  }

  Json json = count_files(files);
  json["path"] = source->path();
  json["max_bytes"] = settings().cache_max_size;
  json["stale"] = states[Item::State::stale];
  json["damaged"] = states[Item::State::damaged];
  json["other_version"] = states[Item::State::other_version];
  json["unreadable"] = states[Item::State::unreadable];
  json["kernels"] = Json::object();
  for (const auto& [name, kernel_files] : kernels)
    json["kernels"][name] = count_files(kernel_files);
  if (options.json) return print_json(json);

  std::vector<Row> rows{
      {"path", source->path() + (settings().disk_cache ? "" : " (KILN_CACHE is off)")},
      {"holds", summarize(files)},
      {"limit", format_size(settings().cache_max_size)}};
  for (const auto& [state, count] : states) {
    if (state != Item::State::ok && count != 0)
      rows.push_back({std::string(to_string(state)), std::to_string(count)});
  }
  print_table(rows);
  if (kernels.empty()) return;
  rows = {{}, {"KERNEL", "ENTRIES", "TUNINGS", "SIZE"}};
  for (const auto& [name, counts] : json["kernels"].items()) {
    rows.push_back(
        {name, counts["entries"].dump(), counts["tunings"].dump(), format_size(counts["bytes"])});
  }
  print_table(rows, "<>>>");
}

void cache_list(const CacheOptions& options) {
  const std::unique_ptr<Source> source = source_of(options);
  std::vector<Item> items = select(source->items(), options);
  sort_items(items, options);
  if (options.json) {
    fmt::print("[");
    for (const Item& item : items)
      fmt::print("{}\n{}", &item == items.data() ? "" : ",", dump(describe(item)));
    return fmt::print("{}]\n", items.empty() ? "" : "\n");
  }
  if (!items.empty()) return print_items(items);
  fmt::print(stderr, "{} holds nothing{}.\n", source->path(),
             has_filters(options) ? " that matches" : "");
}

void cache_show(const CacheOptions& options) {
  const std::unique_ptr<Source> source = source_of(options);
  const Item item = read_whole(*source, find_key(source->items(), options.keys[0]));
  const Entry* entry = item.entry();
  if (options.ptx && (entry == nullptr || !entry->info.is_for_gpu())) {
    fail("{} has no PTX: it is {}", item.key(),
         entry != nullptr ? "code for the cpu device" : "a tuning result");
  }
  if (options.json) {
    Json json = describe(item);
    if (options.ptx) json["ptx"] = entry->code;
    return print_json(json);
  }
  if (options.ptx) return fmt::print("{}", entry->code);

  const Subject subject(item);
  std::vector<Row> rows{{"key", item.key()},
                        {"kernel", subject.kernel},
                        {"dtypes", join(subject.dtypes)},
                        {"constants", join(subject.constants)},
                        {"target", subject.target}};
  std::ranges::move(entry != nullptr ? rows_of(*entry) : rows_of(*item.tuning()),
                    std::back_inserter(rows));
  rows.push_back({"size", format_size(item.bytes)});
  rows.push_back({"last use", last_use_of(item)});
  print_table(rows);
}

void cache_diff(const CacheOptions& options) {
  const std::unique_ptr<Source> source = source_of(options);
  const std::vector<Item> items = source->items();
  const auto info = [&](const std::string& key) {
    const Item item = read_whole(*source, find_key(items, key));
    if (item.entry() == nullptr) fail("{} is a tuning result, and diff compares code", item.key());
    return item.entry()->info;
  };
  const EntryInfo first = info(options.keys[0]);
  const EntryInfo second = info(options.keys[1]);

  Json json = Json::array();
  std::vector<Row> rows{
      {"", first.key().substr(0, short_key_length), second.key().substr(0, short_key_length)}};
  for (const auto& [what, in_first, in_second] : differences(first, second)) {
    json.push_back({{"what", what}, {"first", in_first}, {"second", in_second}});
    rows.push_back({what, in_first, in_second});
  }
  if (options.json) return print_json(json);
  if (json.empty()) return fmt::print("They are the same entry.\n");
  print_table(rows);
}

}  // namespace kiln::cli

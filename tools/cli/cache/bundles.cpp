// `export` and `import`.
#include <kiln/settings.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/bundle.h"
#include "runtime/cache/code_cache.h"
#include "runtime/cache/files.h"
#include "runtime/support/log.h"
#include "runtime/support/threads.h"
#include "runtime/support/units.h"
#include "tools/cli/cache/items.h"
#include "tools/cli/cache/packing.h"
#include "tools/cli/cache/ptxas.h"
#include "tools/cli/cache/warm_plan.h"
#include "tools/cli/failure.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"
#include "tools/cli/table.h"

namespace kiln::cli {
namespace {

/// Whether the directory has a file that importing `item` would not improve on.
bool already_has(const CacheDirectory& directory, const Item& item) try {
  const std::optional<std::string> bytes = directory.read(item.name);
  if (!bytes) return false;
  const FileContents contents = parse_file(item.name, *bytes);
  const Entry* cached = std::get_if<Entry>(&contents);
  return cached == nullptr || cached->info.resources || !item.entry()->info.resources;
} catch (const OtherVersion&) {
  return true;
} catch (const Error&) {
  return false;
}

void report(const CacheOptions& options, const std::vector<Item>& items, Json json,
            const std::string& summary) {
  const std::size_t stale = std::ranges::count(items, Item::State::stale, &Item::state);
  json["stale"] = stale;
  if (options.json) return print_json(json);
  fmt::print("{}\n", summary);
  if (stale == 0) return;
  fmt::print(
      "{} stale, from another compiler build; `kiln cache warm --from {}` builds {} again.\n",
      counted(stale, "entry is", "entries are"), options.bundle, stale == 1 ? "it" : "them");
}

/// A run compiles only the index forms that its own sizes take.
void warn_of_missing_forms(const std::vector<Item>& items, const std::string& bundle) {
  std::map<std::string, bool> serves_all;
  for (const Item& item : items) {
    if (const Entry* entry = item.entry())
      serves_all[entry->info.to_string()] |= entry->info.indices == IndexForm::wide;
  }
  const auto partial =
      std::ranges::find(serves_all, false, &decltype(serves_all)::value_type::second);
  if (partial == serves_all.end()) return;
  fmt::print(stderr,
             "kiln: warning: {} serves only sizes like those that it ran with. For all sizes, run "
             "`kiln cache warm --from` on {} and export again\n",
             partial->first, bundle);
}

/// The entry, with a cubin if `ptxas` or this machine's GPU can make one.
Entry build(const Recipe& recipe, const std::optional<std::string>& ptxas) {
  if (const Device device = default_device(); !ptxas && device.target() == recipe.variant.target)
    Backend::of(device).load(recipe);
  Entry built;
  with_code(describe(recipe), &recipe, [&](Entry& entry) {
    const bool assembles = ptxas && entry.info.is_for_gpu() && entry.cubin.empty();
    if (assembles) add_cubin(entry, *ptxas);
    built = entry;
    return assembles;
  });
  return built;
}

/// Adds the generic variants that serve the shapes which the run did not see. Gives their number.
std::size_t add_twins(const std::vector<Item>& items, std::map<std::string, std::string>& files,
                      const CacheOptions& options) {
  std::vector<NamedVariant> variants;
  for (const Item& item : items) {
    if (item.entry() != nullptr && item.state != Item::State::stale)
      variants.push_back(item.entry()->info);
  }
  const WarmPlan plan(variants);
  for (const std::string& kernel : plan.skipped) {
    fmt::print(stderr,
               "kiln: warning: {} gets no generic variants, as it is not loaded. For all shapes, "
               "run `kiln cache warm --from {} --load FILE` and export again\n",
               kernel, options.bundle);
  }
  std::vector<std::pair<const Recipe*, std::string*>> missing;
  for (const auto& [name, recipe] : plan.recipes) {
    if (!files.contains(name)) missing.emplace_back(&recipe, &files[name]);
  }
  if (missing.empty()) return 0;
  const std::optional<std::string> ptxas = find_ptxas(std::nullopt);
  Progress progress(missing.size());
  parallel_for(std::ssize(missing), 1, [&](std::int64_t i, std::int64_t) {
    const auto [recipe, bytes] = missing[i];
    try {
      *bytes = serialize(build(*recipe, ptxas));
    } catch (const Error& error) {
      warn_once("twins", fmt::format("a generic variant is left out: {}", error.what()));
    }
    progress.advance(recipe->definition.name);
  });
  return missing.size() -
         std::erase_if(files, [](const auto& file) { return file.second.empty(); });
}

}  // namespace

void cache_export(const CacheOptions& options) {
  const std::unique_ptr<Source> source = source_of(options);
  source->check_trust();
  note_input(source->path());
  check_is_no_input(options.bundle);
  std::error_code ignored;
  if (std::filesystem::is_regular_file(options.bundle, ignored) &&
      !std::filesystem::is_empty(options.bundle) && !Bundle::is_at(options.bundle))
    fail("{} exists and is not a bundle, so it is not overwritten", options.bundle);

  std::vector<Item> items;
  std::map<std::string, std::string> files;
  for (Item& item : select(source->items(Source::Depth::checksum), options)) {
    if (!item.contents) {
      fmt::print(stderr, "kiln: warning: {} is left out: {}\n", item.name, item.problem);
    } else if (std::optional<std::string> bytes = source->read(item.name)) {
      files[item.name] = std::move(*bytes);
      items.push_back(std::move(item));
    }
  }
  if (items.empty()) {
    throw Failure(exit_no_match, fmt::format("{} holds nothing to export{}", source->path(),
                                             has_filters(options) ? " that matches" : ""));
  }
  const std::size_t twins = add_twins(items, files, options);
  write_output(options.bundle, pack_bundle(std::move(files), options.bundle));
  warn_of_missing_forms(items, options.bundle);
  const std::vector<StoredFile> exported(items.begin(), items.end());
  Json counts = count_files(exported);
  counts["generic_variants"] = twins;
  report(options, items, counts,
         fmt::format("Exported {} to {}{}.", summarize(exported), options.bundle,
                     twins == 0
                         ? ""
                         : ", and added " + counted(twins, "generic variant", "generic variants")));
}

void cache_import(const CacheOptions& options) {
  const CacheDirectory directory = directory_of(options);
  const Bundle bundle(options.bundle);
  const std::uint64_t bytes = total_bytes(bundle.files());
  const std::uint64_t max_bytes = settings().cache_max_size;
  if (bytes > CacheDirectory::retained_bytes(max_bytes)) {
    fail(
        "the bundle {} is too large for the cache: it holds {}, and KILN_CACHE_MAX_SIZE is {}, of "
        "which a tenth is kept free. Raise that, or use the bundle in place through "
        "KILN_CACHE_SOURCES",
        options.bundle, format_size(bytes), format_size(max_bytes));
  }

  const std::vector<Item> items = bundle.items();
  std::vector<StoredFile> added;
  for (const Item& item : items) {
    if (already_has(directory, item)) {
      directory.touch(item.name);
    } else {
      added.push_back(item);
    }
  }
  for (const StoredFile& file : added)
    directory.write(file.name, *bundle.read(file.name), max_bytes);

  const std::size_t present = items.size() - added.size();
  Json json = count_files(added);
  json["already_present"] = present;
  report(options, items, json,
         fmt::format("Imported {}{}.", summarize(added),
                     present == 0 ? ""
                                  : fmt::format("; {} there already",
                                                counted(present, "file was", "files were"))));
}

}  // namespace kiln::cli

#include "runtime/cache/code_cache.h"

#include <kiln/cache.h>
#include <kiln/settings.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/compiler_library.h"
#include "runtime/cache/descriptions.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cache/files.h"
#include "runtime/cache/record.h"
#include "runtime/support/counters.h"
#include "runtime/support/log.h"
#include "runtime/support/process.h"

namespace kiln {
namespace {

std::string warm_command(const NamedVariant& variant) {
  std::string command = variant.fuse_multiply_add ? "" : "KILN_FMA=0 ";
  if (variant.line_info) command += "KILN_LINEINFO=1 ";
  command += "kiln cache warm " + variant.kernel;
  if (!variant.dtypes.empty()) command += " --dtype " + join(variant.dtypes, ",");
  if (!variant.constants.empty()) command += " -D " + join(variant.constants, ",");
  if (!variant.default_warps) command += fmt::format(" --num-warps {}", variant.num_warps);
  return command + " --arch " + (variant.target == Device::cpu().target() ? "cpu" : variant.target);
}

/// Why this process cannot compile; empty if it can.
std::string obstacle_to_compiling() try {
  if (settings().frozen) return "the cache is frozen";
  compiler_library();
  return "";
} catch (const Error& error) {
  return error.what();
}

/// Returns whether the entry is new.
bool find_or_compile(const EntryInfo& info, const Recipe* recipe, std::optional<Entry>& entry) {
  const std::string subject =
      fmt::format("{} [{:.{}}]", info.to_string(), info.key(), short_key_length);
  const Stopwatch stopwatch;
  Lookup lookup = find_on_disk(file_name(info));
  const double lookup_ms = stopwatch.milliseconds();
  if (lookup.contents) {
    entry = std::get<Entry>(std::move(*lookup.contents));
    ++counters.disk_hits;
    log_event("hit", lookup_ms, subject, lookup.remark);
    return false;
  }

  const std::string obstacle =
      recipe != nullptr ? obstacle_to_compiling() : "preloading does not compile";
  if (logging() || !obstacle.empty()) {
    const bool explained =
        !lookup.remark.empty() && (settings().disk_cache || settings().cache_sources.empty());
    const std::string reason = explained ? lookup.remark : compare_with_disk(info);
    log_event("miss", lookup_ms, subject, reason);
    if (!obstacle.empty())
      refuse_to_compile(info, fmt::format("is not cached ({}), and {}", reason, obstacle));
  }
  entry = compile_entry(*recipe);
  log_event("compile", entry->info.compile_ms, subject, "it was not cached");
  return true;
}

struct Slot {
  Mutex mutex;
  std::optional<Entry> entry;
};

constinit OnceMap<std::string, std::unique_ptr<Slot>, 256> slots;

Slot& slot_of(const EntryInfo& info) {
  const std::string key = info.key();
  return *slots.get(std::hash<std::string>()(key), key, std::make_unique<Slot>);
}

}  // namespace

EntryInfo describe(const Recipe& recipe) {
  const Variant& variant = recipe.variant;
  EntryInfo info{{recipe.definition.name, name_dtypes(recipe.definition, variant.bindings),
                  name_constants(recipe.definition, variant.bindings), variant.target,
                  variant.alignment, variant.num_warps.value_or(0), recipe.default_warps,
                  variant.fuse_multiply_add, variant.line_info},
                 digest(recipe.trace->to_string(variant.line_info)),
                 compiler_build_id};
  info.indices = variant.indices.value_or(IndexForm::wide);
  return info;
}

bool is_cached(const EntryInfo& info) {
  Slot& slot = slot_of(info);
  const std::scoped_lock lock(slot.mutex);
  return slot.entry || find_on_disk(file_name(info)).contents;
}

Entry compile_entry(const Recipe& recipe) {
  const Stopwatch stopwatch;
  CompileResult result = run_compiler(recipe, CompileRequest::Output::code);
  ++counters.compiles;
  Entry entry{describe(recipe), std::move(result.output)};
  entry.info.symbol = result.symbol;
  entry.info.synchronises = result.synchronises;
  entry.info.needs = std::move(result.needs);
  entry.info.compile_ms = std::round(stopwatch.milliseconds() * 100) / 100;
  return entry;
}

void refuse_to_compile(const NamedVariant& variant, std::string_view problem) {
  throw CacheMiss(
      fmt::format("{} {}. Compile it beforehand, with --load FILE if the kernel is your own:\n  {}",
                  variant.to_string(), problem, warm_command(variant)));
}

void with_code(const EntryInfo& info, const Recipe* recipe,
               const std::function<bool(Entry&)>& use) {
  if (recipe != nullptr) record_variant(info);
  Slot& slot = slot_of(info);
  const std::scoped_lock lock(slot.mutex);

  if (slot.entry && recipe != nullptr) log_event("hit", 0, info.to_string(), "in memory");
  const bool is_new = !slot.entry && find_or_compile(info, recipe, slot.entry);
  if (use(*slot.entry) || is_new) store_on_disk(file_name(info), serialize(*slot.entry));
}

std::shared_ptr<const Executable> LoadedCode::get(const EntryInfo& info, const Recipe* recipe,
                                                  const std::function<Loaded(Entry&)>& load) {
  std::shared_ptr<const Executable> executable;
  with_code(info, recipe, [&](Entry& entry) {
    const std::string key = entry.info.key();
    bool changed = false;
    executable = executables_.get(std::hash<std::string>()(key), key, [&] {
      const Loaded loaded = load(entry);
      changed = loaded.changed_entry;
      return loaded.executable;
    });
    return changed;
  });
  return executable;
}

}  // namespace kiln

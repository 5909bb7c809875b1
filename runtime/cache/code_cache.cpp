#include "runtime/cache/code_cache.h"

#include <kiln/settings.h>

#include <chrono>

#include "dsl/format.h"
#include "runtime/cache/files.h"
#include "runtime/cache/hash.h"
#include "runtime/compiler_library.h"
#include "runtime/counters.h"
#include "runtime/log.h"

namespace kiln {
namespace {

EntryInfo describe(const Recipe& recipe) {
  const Variant& variant = recipe.variant;
  EntryInfo info{recipe.definition.name,
                 digest(recipe.trace->to_string(variant.line_info)),
                 variant.target,
                 variant.alignment,
                 variant.num_warps.value_or(0),
                 variant.fuse_multiply_add,
                 variant.line_info,
                 compiler_build_id};
  for (std::size_t i = 0; i < variant.bindings.size(); ++i) {
    const Parameter& parameter = recipe.definition.parameters[i];
    const NamedValue value{parameter.name, to_string(parameter, variant.bindings[i])};
    if (!value.value.empty())
      (parameter.is_constant() ? info.constants : info.dtypes).push_back(value);
  }
  return info;
}

std::string path_of(const std::string& key) {
  return fmt::format("{}/{}.kiln", settings().cache_directory, key);
}

/// A fault is a miss.
std::optional<Entry> read_from_disk(const std::string& key) {
  if (!settings().disk_cache || settings().cache_directory.empty()) return std::nullopt;
  try {
    const std::optional<std::string> bytes = read_file(path_of(key), 1 << 28);
    if (!bytes) return std::nullopt;
    Entry entry = parse_entry(*bytes);
    return entry.info.key() == key ? std::optional(std::move(entry)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A fault is one warning.
void write_to_disk(const Entry& entry) {
  if (!settings().disk_cache) return;
  try {
    if (settings().cache_directory.empty()) fail("neither KILN_CACHE_DIR nor HOME is set");
    create_private_directory(settings().cache_directory);
    publish_file(path_of(entry.info.key()), serialize(entry));
  } catch (const Error& error) {
    warn_once("cache", fmt::format("compiled kernels are not being cached: {}", error.what()));
  }
}

Entry compile(const Recipe& recipe, EntryInfo info) {
  const auto start = std::chrono::steady_clock::now();
  CompileResult result = run_compiler(recipe, CompileRequest::Output::code);
  ++counters.compiles;
  info.symbol = result.symbol;
  info.synchronises = result.synchronises;
  info.compile_ms =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  return {std::move(info), std::move(result.output)};
}

struct Slot {
  std::mutex mutex;
  std::optional<Entry> entry;
};

}  // namespace

void with_code(const Recipe& recipe, const std::function<bool(Entry&)>& use) {
  static auto& slots = *new OnceMap<std::string, std::unique_ptr<Slot>, 256>;
  const EntryInfo info = describe(recipe);
  const std::string key = info.key();
  Slot& slot = *slots.get(std::hash<std::string>()(key), key, std::make_unique<Slot>);
  const std::scoped_lock lock(slot.mutex);

  bool changed = false;
  if (!slot.entry) {
    slot.entry = read_from_disk(key);
    changed = !slot.entry;
    if (changed) {
      slot.entry = compile(recipe, info);
    } else {
      ++counters.disk_hits;
    }
  }
  if (use(*slot.entry) || changed) write_to_disk(*slot.entry);
}

std::shared_ptr<const Executable> LoadedCode::get(const Recipe& recipe,
                                                  const std::function<Loaded(Entry&)>& load) {
  std::shared_ptr<const Executable> executable;
  with_code(recipe, [&](Entry& entry) {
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

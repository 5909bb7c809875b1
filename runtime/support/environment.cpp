#include "runtime/support/environment.h"

#include <sstream>

#include "dsl/format.h"
#include "dsl/text.h"
#include "runtime/devices/architecture.h"

namespace kiln {
namespace {

struct Environment {
  /// A variable that is set to nothing counts as unset.
  std::optional<std::string> operator()(const char* name) const {
    const char* value = variable(name);
    return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
  }

  template <class T, class Parse>
  void read(const char* name, T& setting, Parse parse) const {
    const std::optional<std::string> text = (*this)(name);
    try {
      if (text) setting = parse(*text);
    } catch (const Error& error) {
      refuse(name, "{}: {}", name, error.what());
    }
  }

  const std::function<const char*(const char*)>& variable;
};

std::optional<bool> as_switch(const std::string& word) {
  if (word == "1" || word == "on" || word == "true" || word == "yes") return true;
  if (word == "0" || word == "off" || word == "false" || word == "no") return false;
  return std::nullopt;
}

bool parse_switch(const std::string& text) {
  if (const std::optional<bool> on = as_switch(lower_case(trimmed(text)))) return *on;
  fail("'{}' is not a switch; write 1, on, true or yes, or 0, off, false or no", text);
}

LogLevel parse_log_level(const std::string& text) {
  const std::string word = lower_case(trimmed(text));
  if (const std::optional<bool> on = as_switch(word)) return *on ? LogLevel::on : LogLevel::off;
  if (word == "all" || word == "2") return LogLevel::all;
  fail("'{}' is not a log level; write off or 0, on or 1, or all or 2", text);
}

int parse_max_capability(const std::string& text) {
  if (const int capability = parse_capability(text).value_or(0); capability >= 75)
    return capability;
  fail("'{}' is not an architecture; write sm_75 or a later one", text);
}

std::string parse_cpu_target(const std::string& text) {
  std::string level = lower_case(trimmed(text));
  if (std::ranges::count(host_levels(), level) != 0) return level;
  fail("'{}' is not an instruction-set level of this CPU architecture; write one of {}", text,
       fmt::join(host_levels(), ", "));
}

/// A path may start or end with a space.
std::vector<std::string> parse_paths(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ':');) {
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

std::string default_cache_directory(const Environment& environment) {
  // The XDG specification says to ignore a relative path.
  if (const auto cache = environment("XDG_CACHE_HOME"); cache && cache->starts_with('/')) {
    return *cache + "/kiln";
  }
  const std::optional<std::string> home = environment("HOME");
  return home ? *home + "/.cache/kiln" : "";
}

}  // namespace

Settings read_settings(const std::function<const char*(const char*)>& variable) {
  const Environment environment{variable};
  Settings settings;
  environment.read("KILN_DEVICE", settings.device, Device::parse);
  environment.read("KILN_PDL", settings.pdl, parse_switch);
  environment.read("KILN_FMA", settings.fuse_multiply_add, parse_switch);
  environment.read("KILN_LINEINFO", settings.line_info, parse_switch);
  environment.read("KILN_DEBUG", settings.debug,
                   [](const std::string& text) { return split_list(text, ","); });
  environment.read("KILN_CACHE", settings.disk_cache, parse_switch);
  settings.cache_directory =
      environment("KILN_CACHE_DIR").value_or(default_cache_directory(environment));
  environment.read("KILN_CACHE_MAX_SIZE", settings.cache_max_size, parse_size);
  environment.read("KILN_CACHE_SOURCES", settings.cache_sources, parse_paths);
  environment.read("KILN_CACHE_FROZEN", settings.frozen, parse_switch);
  environment.read("KILN_AUTOTUNE", settings.autotune, parse_switch);
  settings.record_file = environment("KILN_RECORD").value_or("");
  environment.read("KILN_LOG", settings.log, parse_log_level);
  environment.read("KILN_MAX_ARCH", settings.max_capability, parse_max_capability);
  environment.read("KILN_BATCH_INVARIANT", settings.batch_invariant, parse_switch);
  environment.read("KILN_SPECIALISE", settings.specialise, parse_switch);
  environment.read("KILN_COMPILE_IN_BACKGROUND", settings.compile_in_background, parse_switch);
  environment.read("KILN_CPU_TARGET", settings.cpu_target, parse_cpu_target);
  environment.read("KILN_REHEARSE", settings.rehearsed_capability, parse_max_capability);
  if (settings.rehearsed_capability && settings.record_file.empty())
    fail("KILN_REHEARSE needs KILN_RECORD, the file that gets the variants");
  return settings;
}

}  // namespace kiln

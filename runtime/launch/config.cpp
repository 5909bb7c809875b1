#include <kiln/config.h>

#include <algorithm>

#include "dsl/format.h"

namespace kiln {

std::vector<Config> Config::all(
    std::initializer_list<std::pair<std::string_view, std::initializer_list<Argument>>> choices) {
  std::vector<Config> configs{Config(std::vector<Item>())};
  for (const auto& [name, values] : choices) {
    std::vector<Config> longer;
    for (const Config& start : configs) {
      for (const Argument& value : values)
        longer.emplace_back(start).items_.emplace_back(name, value);
    }
    configs = std::move(longer);
  }
  return configs;
}

std::optional<std::int64_t> Config::find(std::string_view name) const {
  const auto item = std::ranges::find(items_, name, &Item::name);
  if (item == items_.end()) return std::nullopt;
  return static_cast<std::int64_t>(item->value.number.encode(i64));
}

std::int64_t Config::operator[](std::string_view name) const {
  if (const std::optional<std::int64_t> value = find(name)) return *value;
  std::vector<std::string_view> names(items_.size());
  std::ranges::transform(items_, names.begin(), &Item::name);
  refuse("name", "the config has no '{}'; it has {}", name, fmt::join(names, ", "));
}

}  // namespace kiln

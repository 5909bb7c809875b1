#pragma once

#include <kiln/launch.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

/// Values for some of a kernel's constants, and perhaps for "num_warps":
///
///     Config{{"BLOCK_SIZE", 1024}, {"num_warps", 8}}
class Config {
 public:
  struct Item {
    /// The value is an integer, a bool, an enum or a dtype.
    Item(std::string_view name, const Argument& value) : name(name), value(value) {}

    std::string name;
    Argument value;
  };

  Config(std::initializer_list<Item> items) : items_(items) {}
  explicit Config(std::vector<Item> items) : items_(std::move(items)) {}

  /// Every combination, as in `Config::all({{"BLOCK_SIZE", {256, 1024}}, {"num_warps", {4, 8}}})`.
  static std::vector<Config> all(
      std::initializer_list<std::pair<std::string_view, std::initializer_list<Argument>>> choices);

  const std::vector<Item>& items() const { return items_; }
  std::optional<std::int64_t> find(std::string_view name) const;
  /// Throws if it has no such name.
  std::int64_t operator[](std::string_view name) const;

 private:
  std::vector<Item> items_;
};

}  // namespace kiln

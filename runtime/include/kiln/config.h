/// @file
/// Named values for a kernel's constants, as autotuning and presets take them.
#pragma once

#include <kiln/launch.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// Values for some of a kernel's constants, and optionally for "num_warps".
///
///     const Config config{{"BLOCK_SIZE", 1024}, {"num_warps", 8}};
class Config {
 public:
  /// One name with its value.
  struct Item {
    /// Takes a value that is an integer, a bool, an enum or a dtype.
    Item(std::string_view name, const Argument& value) : name(name), value(value) {}

    std::string name;  ///< A parameter's name, or "num_warps".
    Argument value;    ///< What is passed for it.
  };

  ///@{
  /// Makes a configuration of these items.
  Config(std::initializer_list<Item> items) : items_(items) {}
  explicit Config(std::vector<Item> items) : items_(std::move(items)) {}
  ///@}

  /// Returns every combination of the choices.
  ///
  ///     auto four = Config::all({{"BLOCK_SIZE", {256, 1024}}, {"num_warps", {4, 8}}});
  static std::vector<Config> all(
      std::initializer_list<std::pair<std::string_view, std::initializer_list<Argument>>> choices);

  /// Returns the items in the order in which they were given.
  const std::vector<Item>& items() const { return items_; }
  /// Returns the value for `name` as an integer, if there is one.
  std::optional<std::int64_t> find(std::string_view name) const;
  /// Returns the value for `name` as an integer. Throws `ArgumentError` if there is none.
  std::int64_t operator[](std::string_view name) const;

 private:
  std::vector<Item> items_;
};

}  // namespace kiln
#pragma GCC visibility pop

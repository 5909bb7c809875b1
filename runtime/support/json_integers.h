// Reads integers from JSON. The library's own conversions truncate a fraction, and wrap a number
// that does not fit.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "dsl/format.h"

namespace kiln {

/// Throws unless `number` is an integer that `T` holds. The error calls it `name`.
template <class T, class Json>
T checked_integer(const Json& number, const char* name) {
  const bool fits =
      number.is_number_unsigned()
          ? std::in_range<T>(number.template get<std::uint64_t>())
          : number.is_number_integer() && std::in_range<T>(number.template get<std::int64_t>());
  if (!fits) fail("its '{}' is not an integer, or is out of range", name);
  return number.template get<T>();
}

template <class T>
T integer_at(const auto& object, const char* name) {
  return checked_integer<T>(object.at(name), name);
}

template <class T, class Json>
std::vector<T> integers_at(const Json& object, const char* name) {
  std::vector<T> integers;
  for (const Json& number : object.at(name).template get_ref<const typename Json::array_t&>())
    integers.push_back(checked_integer<T>(number, name));
  return integers;
}

}  // namespace kiln

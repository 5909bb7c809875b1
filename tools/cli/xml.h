#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace kiln::cli {

/// Text for an element or an attribute. What XML cannot hold becomes U+FFFD.
inline std::string escape_xml(const std::string& text) {
  const std::string valid = nlohmann::json::parse(
      nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::string escaped;
  for (const char c : valid) {
    if (std::string_view("<>&\"'\n\t").find(c) != std::string_view::npos) {
      escaped += "&#" + std::to_string(c) + ";";
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? "\uFFFD" : std::string(1, c);
    }
  }
  return escaped;
}

}  // namespace kiln::cli

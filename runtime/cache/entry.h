// One compiled variant, as the caches hold it.
#pragma once

#include <kiln/variant.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct NamedValue {
  std::string name;
  std::string value;

  friend bool operator==(const NamedValue&, const NamedValue&) = default;
};

struct EntryInfo {
  struct Resources {
    int registers;
    int shared_bytes;
    int local_bytes;
  };

  // What the key is made of.
  std::string kernel;
  std::string trace_hash;
  std::string target;
  Alignment alignment = Alignment::full;
  int num_warps = 0;
  bool fuse_multiply_add = true;
  bool line_info = false;
  std::string build_id;

  // What it was traced with.
  std::vector<NamedValue> dtypes = {};
  std::vector<NamedValue> constants = {};

  // What compiling found.
  std::string symbol = {};
  bool synchronises = false;
  double compile_ms = 0;
  /// Known once there is a cubin.
  std::optional<Resources> resources = std::nullopt;

  std::string key() const;
};

struct Entry {
  EntryInfo info;
  /// PTX, or an object file for the host.
  std::string code = {};
  /// Optional, and made again from `code` if the driver refuses it.
  std::string cubin = {};
};

std::string serialize(const Entry& entry);
/// Throws if the bytes are damaged.
Entry parse_entry(std::string_view bytes);

}  // namespace kiln

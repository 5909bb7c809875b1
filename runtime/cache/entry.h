// One compiled variant, as the caches hold it.
#pragma once

#include <kiln/variant.h>

#include <optional>
#include <string>
#include <vector>

#include "compiler/launch_needs.h"
#include "dsl/private_api.h"
#include "runtime/cache/named_values.h"

namespace kiln {

/// Describes a variant by names, so that another process or release can build it again.
struct NamedVariant {
  std::string kernel;
  NamedValues dtypes;
  NamedValues constants;
  std::string target;
  Alignment alignment = Alignment::full;
  int num_warps = 0;
  /// Whether `num_warps` is what Kiln chooses by itself.
  bool default_warps = false;
  bool fuse_multiply_add = true;
  bool line_info = false;

  /// For example "relu(x=f16, y=f16, BLOCK_SIZE=256) for sm_90, alignment full, 4 warps".
  KILN_PRIVATE_API std::string to_string() const;
};

struct EntryInfo : NamedVariant {
  struct Resources {
    int registers;
    int shared_bytes;
    int local_bytes;
  };

  std::string trace_hash = {};
  std::string build_id = {};

  // What compiling found.
  std::string symbol = {};
  bool synchronises = false;
  double compile_ms = 0;
  LaunchNeeds needs = {};
  /// The resources are known only if there is a cubin.
  std::optional<Resources> resources = std::nullopt;

  /// A record leaves this out, as what is warmed from one must serve any size.
  IndexForm indices = IndexForm::wide;

  /// Dtypes and constants count through the trace, so those that make equal traces share a key.
  KILN_PRIVATE_API std::string key() const;
  /// Whether another build of the compiler made it.
  KILN_PRIVATE_API bool is_stale() const;
  bool is_for_gpu() const { return target.starts_with("sm_"); }
};

struct Entry {
  EntryInfo info;
  /// PTX, or an object file for the host.
  std::string code = {};
  /// The cubin is optional. It is made again from `code` if the driver refuses it.
  std::string cubin = {};

  /// Whether its PTX is for a target such as sm_90a, which no later GPU runs.
  bool is_for_one_chip() const {
    return code.find(".target " + info.target + "a") != std::string::npos;
  }
};

struct Difference {
  std::string what;
  std::string first;
  std::string second;
};

/// Why two entries have different keys. The trace is named only if nothing else explains it.
KILN_PRIVATE_API std::vector<Difference> differences(const EntryInfo& first,
                                                     const EntryInfo& second);

}  // namespace kiln

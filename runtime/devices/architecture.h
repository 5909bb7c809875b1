// The names of what code is compiled for.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "dsl/private_api.h"

namespace kiln {

/// Returns 90 for "sm_90", and for the spellings of nvcc and PyTorch: "sm_90a", "SM90",
/// "compute_90", "90", "9.0" or "9.0a+PTX". It returns nothing for any other text.
KILN_PRIVATE_API std::optional<int> parse_capability(std::string_view text);

/// The levels of features that code for this kind of host is made for, from the lowest. They are
/// standard ones rather than single processors, so that hosts can share a cache.
KILN_PRIVATE_API std::span<const std::string_view> host_levels();
/// The highest of those that this machine has, unless `Settings::cpu_target` names a lower one.
std::string host_processor();

/// Returns "sm_90" for any name of that GPU, and the device's target for "cpu" or "emulator". Other
/// text is returned unchanged.
KILN_PRIVATE_API std::string canonical_target(std::string_view text);

/// Whether Kiln runs clusters of programs on the GPUs of that target.
inline bool has_clusters(std::string_view target) { return target == "sm_90"; }

}  // namespace kiln

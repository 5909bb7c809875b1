// The names of what code is compiled for.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// 90 for "sm_90", and for what nvcc and PyTorch also write: "sm_90a", "SM90", "compute_90", "90",
/// "9.0" or "9.0a+PTX". Nothing for any other text.
std::optional<int> parse_capability(std::string_view text);

/// "sm_90" for any name of that GPU, and this machine's processor for "cpu". Other text stays.
std::string canonical_target(std::string_view text);

/// Whether Kiln runs clusters of programs on the GPUs of that target.
inline bool has_clusters(std::string_view target) { return target == "sm_90"; }

}  // namespace kiln

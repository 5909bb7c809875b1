// Reading tar archives of plain files, through libarchive.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/private_api.h"

namespace kiln::tar {

struct Member {
  std::string name;
  std::string bytes;
};

/// The files of an archive, which may be compressed. Throws if it is damaged, if it holds a link or
/// a device, or if a file or all of it would unpack to more than these limits.
KILN_PRIVATE_API std::vector<Member> read(std::string_view archive, std::uint64_t max_member_bytes,
                                          std::uint64_t max_bytes);

}  // namespace kiln::tar

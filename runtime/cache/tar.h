// The part of the POSIX ustar format that bundles need: plain files with short names. It is here,
// and not from a library, so that a deployed runtime depends on nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln::tar {

struct Member {
  std::string name;
  std::string_view bytes;
};

/// The same members always give the same bytes.
std::string write(const std::vector<Member>& members);

/// Whether a file that begins with these 512 bytes is a tar archive.
bool is_archive(std::string_view start);

/// The members refer to `archive`. Throws if it is damaged, or holds a link or a device.
std::vector<Member> read(std::string_view archive);

}  // namespace kiln::tar

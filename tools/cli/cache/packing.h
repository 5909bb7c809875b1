// Writing bundles. Only the command line does that, so the compressors stay out of libkiln.
#pragma once

#include <map>

#include "runtime/cache/tar.h"

namespace kiln {

namespace tar {
/// A POSIX ustar archive, compressed as the end of `file_name` says. The same members always give
/// the same bytes.
std::string write(const std::vector<Member>& members, std::string_view file_name = "");
}  // namespace tar

/// A bundle of files, given by name and bytes. It is compressed as the end of `file_name` says.
std::string pack_bundle(std::map<std::string, std::string> files, std::string_view file_name);

}  // namespace kiln

// The one way in which a command writes a file that the user has named.
#pragma once

#include <string>
#include <string_view>

namespace kiln::cli {

/// Says that this command reads the file, which `write_output` then refuses under any name.
void note_input(const std::string& path);

/// Throws if `write_output` would refuse the path as an input.
void check_is_no_input(const std::string& path);

/// Replaces a plain file whole or not at all, and keeps its permissions and the links to it. A pipe
/// or a character device, such as /dev/stdout, is written into. Anything else is refused.
void write_output(const std::string& path, std::string_view bytes);

}  // namespace kiln::cli

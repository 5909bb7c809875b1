#include "runtime/cache/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "dsl/format.h"
#include "runtime/support/units.h"

namespace kiln::tar {
namespace {

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

const char* error_of(const Archive& handle) {
  const char* text = archive_error_string(handle.get());
  return text != nullptr ? text : "it is damaged";
}

Archive open_reader(std::string_view bytes) {
  Archive in(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(in.get());
  archive_read_support_filter_gzip(in.get());
  archive_read_support_filter_xz(in.get());
  archive_read_support_filter_zstd(in.get());
  archive_read_support_filter_program_signature(in.get(), "bzip2 -d", "BZh", 3);
  if (archive_read_open_memory(in.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) {
    fail(
        "it is cut short, or is not a tar archive, plain or compressed by gzip, xz, zstd or bzip2 "
        "({})",
        bytes.starts_with("PK") ? "it is a zip file; unpack that first" : error_of(in));
  }
  return in;
}

std::string read_data(const Archive& in, const std::string& name, std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < size;) {
    const la_ssize_t count = archive_read_data(in.get(), &bytes[done], size - done);
    if (count <= 0) fail("it is cut short or damaged within '{}' ({})", name, error_of(in));
    done += count;
  }
  return bytes;
}

}  // namespace

std::vector<Member> read(std::string_view archive, std::uint64_t max_member_bytes,
                         std::uint64_t max_bytes) {
  const Archive in = open_reader(archive);
  std::vector<Member> members;
  std::uint64_t held = 0;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(in.get(), &entry)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
      fail("it is cut short, or a header is damaged ({})", error_of(in));
    const char* path = archive_entry_pathname(entry);
    const std::string name = path != nullptr ? path : "";
    const auto size = static_cast<std::uint64_t>(archive_entry_size(entry));
    if (size > max_member_bytes)
      fail("{} is too large: the limit is {}", name, format_size(max_member_bytes));
    // A sparse file takes more room than it has in the archive, and headers alone take less.
    held += size;
    if (std::max<std::uint64_t>(held, archive_filter_bytes(in.get(), 0) + size) > max_bytes)
      fail("it is too large: it unpacks to more than {}", format_size(max_bytes));
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr)
      fail("'{}' is not a plain file", name.starts_with("./") ? name.substr(2) : name);
    members.push_back({name, read_data(in, name, size)});
  }
  return members;
}

}  // namespace kiln::tar

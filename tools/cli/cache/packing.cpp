#include "tools/cli/cache/packing.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "dsl/text.h"
#include "runtime/cache/bundle.h"
#include "runtime/cache/descriptions.h"
#include "runtime/support/units.h"

namespace kiln {
namespace {

// Debian's static libbz2 cannot be part of a shared library, so the bzip2 program stands in for it.
int add_filter(archive* out, std::string_view file_name) {
  const auto ends_in = [name = lower_case(file_name)](auto... suffixes) {
    return (... || name.ends_with(suffixes));
  };
  if (ends_in(".zip", ".7z", ".lz4", ".lzma", ".lz"))
    refuse("bundle",
           "{} cannot be written as its name says; end it in .tar, .tar.gz, .tar.xz, .tar.zst or "
           ".tar.bz2",
           file_name);
  if (ends_in(".xz", ".txz")) return archive_write_add_filter_xz(out);
  if (ends_in(".zst", ".zstd", ".tzst")) return archive_write_add_filter_zstd(out);
  if (ends_in(".bz2", ".tbz2", ".tbz")) return archive_write_add_filter_program(out, "bzip2");
  if (!ends_in(".gz", ".tgz")) return ARCHIVE_OK;
  const int status = archive_write_add_filter_gzip(out);
  archive_write_set_filter_option(out, "gzip", "timestamp", nullptr);
  return status;
}

}  // namespace

std::string tar::write(const std::vector<Member>& members, std::string_view file_name) {
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> out(archive_write_new(), archive_write_free);
  const auto check = [&](la_ssize_t status) {
    if (status >= ARCHIVE_OK) return;
    const char* cause = archive_error_string(out.get());
    fail("could not pack {}: {}", file_name,
         cause != nullptr ? cause : "libarchive gives no cause");
  };
  const auto append = [](archive*, void* to, const void* data, std::size_t size) -> la_ssize_t {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
    return size;
  };
  check(archive_write_set_format_ustar(out.get()));
  check(add_filter(out.get(), file_name));
  check(archive_write_set_bytes_in_last_block(out.get(), 1));
  check(archive_write_open(out.get(), &bytes, nullptr, append, nullptr));
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
  for (const Member& member : members) {
    archive_entry_set_pathname(entry.get(), member.name.c_str());
    archive_entry_set_size(entry.get(), member.bytes.size());
    check(archive_write_header(out.get(), entry.get()));
    check(archive_write_data(out.get(), member.bytes.data(), member.bytes.size()));
  }
  check(archive_write_close(out.get()));
  return bytes;
}

std::string pack_bundle(std::map<std::string, std::string> files, std::string_view file_name) {
  Json json{{"version", bundle_version}, {"files", Json::array()}};
  std::vector<tar::Member> members(1);
  for (auto& [name, bytes] : files) {
    json["files"].push_back(name);
    members.push_back({name, std::move(bytes)});
  }
  members.front() = {std::string(bundle_manifest_name), dump(json, 1) + "\n"};
  // Each member has a header and is padded to a block, and two blocks end the archive.
  constexpr std::uint64_t block = 512;
  std::uint64_t size = 2 * block;
  for (const tar::Member& member : members)
    size += (member.bytes.size() + 2 * block - 1) / block * block;
  if (size > max_bundle_bytes) {
    fail("the bundle would have {}, and the limit is {}; export fewer kernels", format_size(size),
         format_size(max_bundle_bytes));
  }
  return tar::write(members, file_name);
}

}  // namespace kiln

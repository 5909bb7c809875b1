#include "runtime/cache/tar.h"

#include <charconv>
#include <cstdint>

#include "dsl/format.h"

namespace kiln::tar {
namespace {

constexpr std::size_t block = 512;

struct Field {
  std::size_t offset;
  std::size_t length;

  /// Up to the first NUL.
  std::string_view text(std::string_view header) const {
    const std::string_view bytes = header.substr(offset, length);
    return bytes.substr(0, bytes.find('\0'));
  }

  /// The largest number if the field holds none.
  std::uint64_t number(std::string_view header) const {
    std::string_view digits = text(header);
    digits.remove_prefix(std::min(digits.find_first_not_of(' '), digits.size()));
    std::uint64_t value = UINT64_MAX;
    std::from_chars(digits.begin(), digits.end(), value, 8);
    return value;
  }

  void set(std::string& header, std::string_view value) const {
    value.copy(&header[offset], length);
  }
  void set(std::string& header, std::uint64_t value) const {
    set(header, fmt::format("{:0{}o}", value, length - 1));
  }
};

constexpr Field name{0, 100}, mode{100, 8}, owner{108, 8}, group{116, 8}, size{124, 12},
    time{136, 12}, checksum{148, 8}, type{156, 1}, magic{257, 6}, version{263, 2}, prefix{345, 155};

/// The sum of the header's bytes, with spaces in the place of the checksum.
std::uint64_t sum(std::string_view header) {
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < block; ++i) {
    total += i - checksum.offset < checksum.length ? ' ' : static_cast<unsigned char>(header[i]);
  }
  return total;
}

std::size_t padded(std::size_t bytes) { return (bytes + block - 1) / block * block; }

std::string full_name(std::string_view header) {
  // GNU's own variety of the format, whose magic ends in a space, has no prefix.
  const std::string_view folder = magic.text(header) == "ustar" ? prefix.text(header) : "";
  const std::string path =
      fmt::format("{}{}{}", folder, folder.empty() ? "" : "/", name.text(header));
  return path.starts_with("./") ? path.substr(2) : path;
}

}  // namespace

std::string write(const std::vector<Member>& members) {
  std::string archive;
  for (const Member& member : members) {
    std::string header(block, '\0');
    name.set(header, member.name);
    mode.set(header, 0644);
    for (const Field& field : {owner, group, time}) field.set(header, std::uint64_t{0});
    size.set(header, member.bytes.size());
    type.set(header, "0");
    magic.set(header, "ustar");
    version.set(header, "00");
    checksum.set(header, sum(header));
    archive.append(header).append(member.bytes).resize(padded(archive.size()));
  }
  return archive.append(2 * block, '\0');
}

bool is_archive(std::string_view start) {
  return start.size() >= block && magic.text(start).starts_with("ustar");
}

std::vector<Member> read(std::string_view archive) {
  std::vector<Member> members;
  for (std::size_t offset = 0;;) {
    if (offset + block > archive.size()) fail("it is cut short");
    const std::string_view header = archive.substr(offset, block);
    if (header.find_first_not_of('\0') == std::string_view::npos) return members;
    if (checksum.number(header) != sum(header)) fail("the header at byte {} is damaged", offset);
    offset += block;

    const std::string path = full_name(header);
    const std::uint64_t bytes = size.number(header);
    if (bytes > archive.size() - offset) {
      fail("it is cut short: '{}' claims {} bytes, and {} are left", path, bytes,
           archive.size() - offset);
    }
    // Other programs add extended headers, and a member for the folder that they pack.
    const std::string_view kind = type.text(header);
    if (kind == "0" || kind.empty()) {
      members.push_back({path, archive.substr(offset, bytes)});
    } else if (kind != "x" && kind != "g" && (kind != "5" || !path.empty())) {
      fail("'{}' is not a plain file", path);
    }
    offset += padded(bytes);
  }
}

}  // namespace kiln::tar

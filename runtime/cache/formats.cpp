#include "runtime/cache/formats.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/descriptions.h"
#include "runtime/cache/hash.h"
#include "runtime/support/json_integers.h"

namespace kiln {

namespace {

constexpr unsigned format_version = 1;
constexpr std::string_view entry_signature = "kiln-entry ";
constexpr std::string_view tuning_signature = "kiln-tuning ";

bool is_hexadecimal(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// The number after the signature, which every version has.
std::optional<unsigned> version_of(std::string_view start) {
  if (!start.starts_with(entry_signature) && !start.starts_with(tuning_signature)) return {};
  unsigned version = 0;
  const auto [end, error] =
      std::from_chars(start.begin() + start.find(' ') + 1, start.end(), version);
  if (error != std::errc{} || end == start.end() || *end != ' ') return {};
  return version;
}

std::string seal(std::string_view signature, const Json& description, std::string_view code = {},
                 std::string_view cubin = {}) {
  const std::string body = fmt::format("{}\n{}{}", dump(description), code, cubin);
  return fmt::format("{}{} {}\n{}", signature, format_version, digest(body), body);
}

struct Parts {
  std::string_view checksum;
  /// All that follows the first line: the description's line, and then the code.
  std::string_view body;
};

Parts split(std::string_view bytes) {
  if (bytes.empty()) fail("it is empty");
  const std::optional<unsigned> version = version_of(bytes);
  if (version && version != format_version) {
    throw OtherVersion(fmt::format("it is of format version {}, and this Kiln reads version {}",
                                   *version, format_version));
  }
  const std::size_t end = bytes.find('\n');
  if (!version || end == std::string_view::npos) fail("it has no header");
  const std::size_t start = bytes.find(' ', bytes.find(' ') + 1) + 1;
  return {bytes.substr(start, end - start), bytes.substr(end + 1)};
}

/// `body` has at least the description's line, out of `body_bytes` in the file.
FileContents read_body(std::string_view name, std::string_view body, std::uint64_t body_bytes,
                       bool with_code) try {
  const std::size_t end = body.find('\n');
  if (end == std::string_view::npos) fail("it is cut short");
  const Json json = Json::parse(body.substr(0, end));
  const auto check_name = [&](const auto& described) {
    if (file_name(described) != name) fail("its name does not match its contents");
  };
  if (kind_of_file(name) == FileKind::tuning) {
    TuningResult result = read_tuning(json);
    check_name(result);
    return result;
  }
  Entry entry{read_info(json)};
  check_name(entry.info);
  const auto code_bytes = integer_at<std::uint64_t>(json, "code_bytes");
  const auto cubin_bytes = integer_at<std::uint64_t>(json, "cubin_bytes");
  const std::uint64_t rest = body_bytes - end - 1;
  if (code_bytes > rest || cubin_bytes != rest - code_bytes) fail("its length is wrong");
  if (with_code) {
    entry.code = body.substr(end + 1, code_bytes);
    entry.cubin = body.substr(end + 1 + code_bytes);
  }
  return entry;
} catch (const Json::exception& error) {
  fail("its description is invalid: {}", error.what());
}

}  // namespace

std::optional<FileKind> kind_of_file(std::string_view name) {
  if (!is_hexadecimal(name.substr(0, digest_length), digest_length)) return std::nullopt;
  name.remove_prefix(digest_length);
  if (name == ".kiln") return FileKind::entry;
  if (name == ".tune") return FileKind::tuning;
  const bool temporary = (name.starts_with(".kiln.") || name.starts_with(".tune.")) &&
                         name.ends_with(".tmp") && name.size() == 26 &&
                         is_hexadecimal(name.substr(6, 16), 16);
  return temporary ? std::optional(FileKind::leftover) : std::nullopt;
}

std::string file_name(const EntryInfo& info) { return info.key() + ".kiln"; }
std::string file_name(const TuningResult& result) { return result.key() + ".tune"; }

std::string serialize(const Entry& entry) {
  Json json = to_json(entry.info);
  json["code_bytes"] = entry.code.size();
  json["cubin_bytes"] = entry.cubin.size();
  return seal(entry_signature, json, entry.code, entry.cubin);
}

std::string serialize(const TuningResult& result) {
  return seal(tuning_signature, to_json(result));
}

FileContents parse_file(std::string_view name, std::string_view bytes) {
  const auto [checksum, body] = split(bytes);
  if (digest(body) != checksum) fail("its checksum is wrong");
  return read_body(name, body, body.size(), /*with_code=*/true);
}

bool holds_header(std::string_view start) {
  return start.find('\n', start.find('\n') + 1) != std::string_view::npos;
}

FileContents parse_header(std::string_view name, std::string_view start, std::uint64_t file_bytes) {
  const std::string_view body = split(start).body;
  return read_body(name, body, file_bytes - (start.size() - body.size()), /*with_code=*/false);
}

bool is_other_version(std::string_view start) {
  return version_of(start).value_or(format_version) != format_version;
}

}  // namespace kiln

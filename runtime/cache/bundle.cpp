#include "runtime/cache/bundle.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/descriptions.h"
#include "runtime/cache/files.h"
#include "runtime/cache/tar.h"
#include "runtime/units.h"

namespace kiln {
namespace {

constexpr int bundle_version = 1;

void check_is_archive(std::string_view bytes) {
  if (tar::is_archive(bytes)) return;
  for (const std::string_view compressed :
       {"\x1f\x8b", "\3757zXZ", "\x28\xb5\x2f\xfd", "BZh", "PK"}) {
    if (bytes.starts_with(compressed)) fail("it is compressed; unpack it to the tar file first");
  }
  fail("it is not a tar archive");
}

/// The names of the files.
std::vector<std::string> read_manifest(const std::vector<tar::Member>& members) try {
  const auto manifest = std::ranges::find(members, bundle_manifest_name, &tar::Member::name);
  if (manifest == members.end()) fail("it has no {}", bundle_manifest_name);
  if (manifest->bytes.size() > max_file_bytes) fail("its {} is too large", bundle_manifest_name);
  const Json json = Json::parse(manifest->bytes);
  const Json& version = json.at("version");
  if (!version.is_number_unsigned() || version == 0) fail("its version is invalid");
  if (version > bundle_version) {
    fail("it is of version {}, from a newer Kiln, and this one reads up to version {}",
         version.dump(), bundle_version);
  }
  return json.at("files");
} catch (const Json::exception& error) {
  fail("its {} is damaged: {}", bundle_manifest_name, error.what());
}

void check_member(const tar::Member& member) {
  const std::string& name = member.name;
  if (name.starts_with('/') || name.find("..") != std::string::npos) {
    fail("the name '{}' points outside the cache", name);
  }
  if (kind_of_file(name).value_or(FileKind::leftover) == FileKind::leftover) {
    fail("'{}' is not the name of an entry or a tuning result", name);
  }
  if (member.bytes.size() > max_file_bytes) {
    fail("{} is too large: the limit is {}", name, format_size(max_file_bytes));
  }
  try {
    parse_file(name, member.bytes);
  } catch (const OtherVersion& error) {
    fail("{} cannot be read: {}", name, error.what());
  } catch (const Error& error) {
    fail("{} is damaged: {}", name, error.what());
  }
}

}  // namespace

Bundle::Bundle(const std::string& path) : Source(path) {
  std::optional<std::string> bytes = read_file(path, max_bundle_bytes);
  if (!bytes) fail("there is no file {}", path);
  archive_ = std::move(*bytes);
  std::error_code ignored;
  written_ = std::chrono::file_clock::to_sys(std::filesystem::last_write_time(path, ignored));
  try {
    unpack();
  } catch (const Error& error) {
    throw BadBundle(fmt::format("the bundle {} is refused: {}", path, error.what()));
  }
}

void Bundle::unpack() {
  check_is_archive(archive_);
  const std::vector<tar::Member> members = tar::read(archive_);
  const std::vector<std::string> listed = read_manifest(members);
  for (const tar::Member& member : members) {
    if (member.name == bundle_manifest_name) continue;
    check_member(member);
    if (!files_.emplace(member.name, member.bytes).second) fail("it has {} twice", member.name);
  }
  for (const std::string& name : listed) {
    if (!files_.contains(name))
      fail("its {} lists '{}', which it does not hold", bundle_manifest_name, name);
  }
  if (listed.size() != files_.size())
    fail("its {} does not list all that it holds", bundle_manifest_name);
}

void Bundle::write(const std::string& path, const std::map<std::string, std::string>& files) {
  Json json{{"version", bundle_version}, {"files", Json::array()}};
  std::vector<tar::Member> members(1);
  for (const auto& [name, bytes] : files) {
    json["files"].push_back(name);
    members.push_back({name, bytes});
  }
  const std::string manifest = dump(json, 1) + "\n";
  members.front() = {std::string(bundle_manifest_name), manifest};
  const std::string archive = tar::write(members);
  if (archive.size() > max_bundle_bytes) {
    fail("the bundle would have {}, and the limit is {}; export fewer kernels",
         format_size(archive.size()), format_size(max_bundle_bytes));
  }
  publish_file(path, archive);
}

std::vector<StoredFile> Bundle::files() const {
  std::vector<StoredFile> stored;
  stored.reserve(files_.size());
  for (const auto& [name, bytes] : files_) {
    stored.push_back({name, *kind_of_file(name), bytes.size(), written_});
  }
  return stored;
}

std::optional<std::string> Bundle::read(const std::string& name) const {
  return read_start(name, std::string_view::npos);
}

std::optional<std::string> Bundle::read_start(const std::string& name, std::size_t bytes) const {
  const auto found = files_.find(name);
  if (found == files_.end()) return std::nullopt;
  return std::string(found->second.substr(0, bytes));
}

}  // namespace kiln

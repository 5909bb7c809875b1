#include "runtime/cache/bundle.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/descriptions.h"
#include "runtime/cache/files.h"
#include "runtime/cache/tar.h"
#include "runtime/support/units.h"

namespace kiln {
namespace {

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// The files by their names within the bundle, which may have been unpacked and packed again: in a
/// folder, or with what macOS adds to one.
std::vector<tar::Member> read_members(std::string_view archive) {
  std::vector<tar::Member> members = tar::read(archive, max_file_bytes, max_bundle_bytes);
  std::erase_if(members, [](const tar::Member& member) {
    return last_part(member.name).starts_with("._") || last_part(member.name) == ".DS_Store";
  });
  const auto manifest =
      std::ranges::find(members, bundle_manifest_name,
                        [](const tar::Member& member) { return last_part(member.name); });
  if (manifest == members.end()) return members;
  const std::string folder =
      manifest->name.substr(0, manifest->name.size() - bundle_manifest_name.size());
  for (tar::Member& member : members) {
    if (member.name.starts_with(folder)) member.name.erase(0, folder.size());
    if (member.name.starts_with("./")) member.name.erase(0, 2);
  }
  return members;
}

/// The same, also where the archive holds nothing but the bundle's own file.
std::vector<tar::Member> read_wrapped_members(std::string_view archive) {
  std::vector<tar::Member> members = read_members(archive);
  const bool is_wrapped =
      members.size() == 1 &&
      (members[0].name.find(".tar") != std::string::npos || members[0].name.ends_with(".tgz"));
  return is_wrapped ? read_members(members[0].bytes) : std::move(members);
}

/// The names of the files.
std::vector<std::string> read_manifest(const std::vector<tar::Member>& members) try {
  const auto manifest = std::ranges::find(members, bundle_manifest_name, &tar::Member::name);
  if (manifest == members.end()) fail("it has no {}", bundle_manifest_name);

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
  const std::optional<std::string> bytes = read_file(path, max_bundle_bytes);
  if (!bytes) fail("there is no file {}", path);

  std::error_code ignored;
  written_ = std::chrono::file_clock::to_sys(std::filesystem::last_write_time(path, ignored));
  try {
    unpack(*bytes);
  } catch (const Error& error) {
    throw BadBundle(fmt::format("the bundle {} is refused: {}", path, error.what()));
  }
}

void Bundle::unpack(std::string_view archive) {
  std::vector<tar::Member> members = read_wrapped_members(archive);
  const std::vector<std::string> listed = read_manifest(members);
  for (tar::Member& member : members) {
    if (member.name == bundle_manifest_name) continue;
    check_member(member);
    if (!files_.emplace(member.name, std::move(member.bytes)).second)
      fail("it has {} twice", member.name);
  }
  for (const std::string& name : listed) {
    if (!files_.contains(name))
      fail("its {} lists '{}', which it does not hold", bundle_manifest_name, name);
  }
  if (listed.size() != files_.size())
    fail("its {} does not list all of the files in the bundle", bundle_manifest_name);
}

bool Bundle::is_at(const std::string& path) try {
  if (read_file_start(path, bundle_manifest_name.size() + 1) ==
      std::string(bundle_manifest_name) + '\0')
    return true;
  // An archive that holds other files too is more than a bundle.
  return !Bundle(path).files().empty();
} catch (const Error&) {
  return false;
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
  return found->second.substr(0, bytes);
}

}  // namespace kiln

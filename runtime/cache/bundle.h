// A cache's files in one tar archive. docs/formats.md describes it.
#pragma once

#include <map>
#include <string_view>

#include "dsl/private_api.h"
#include "runtime/cache/source.h"

namespace kiln {

/// The file can be read, but is not a whole bundle of a version that this Kiln knows.
struct BadBundle : Error {
  using Error::Error;
};

inline constexpr int bundle_version = 1;
inline constexpr std::uint64_t max_bundle_bytes = std::uint64_t{2} << 30;
inline constexpr std::string_view bundle_manifest_name = "kiln-bundle.json";

class KILN_PRIVATE_API Bundle : public Source {
 public:
  /// Reads and checks all of it. Throws, with the cause, if anything is wrong.
  explicit Bundle(const std::string& path);
  Bundle(const Bundle&) = delete;
  Bundle& operator=(const Bundle&) = delete;

  /// Whether the file is a bundle, or the start of one that Kiln wrote.
  static bool is_at(const std::string& path);

  std::vector<StoredFile> files() const override;
  std::optional<std::string> read(const std::string& name) const override;
  std::optional<std::string> read_start(const std::string& name, std::size_t bytes) const override;

 private:
  void unpack(std::string_view archive);

  std::map<std::string, std::string> files_;
  std::chrono::system_clock::time_point written_;
};

}  // namespace kiln

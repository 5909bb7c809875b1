#include "runtime/cache/bundle.h"

#include <fmt/format.h>

#include <fstream>
#include <numeric>

#include "tests/fuzz/fuzz.h"
#include "tools/cli/cache/packing.h"
#include "tools/cli/process.h"

namespace kiln {
namespace {

void open(const std::string& archive) {
  static const cli::TemporaryDirectory directory;
  std::ofstream(directory / "bundle.tar") << archive;
  fuzz::may_refuse([] {
    const Bundle bundle(directory / "bundle.tar");
    fuzz::insist(
        [&] { return bundle.items(Source::Depth::checksum).size() == bundle.files().size(); });
  });
}

/// So that a change to a header gets past its checksum.
std::string with_right_checksums(std::string archive) {
  for (std::size_t at = 0; at + 512 <= archive.size(); at += 512) {
    if (archive.compare(at + 257, 5, "ustar") != 0) continue;
    archive.replace(at + 148, 8, 8, ' ');
    const auto* header = reinterpret_cast<const unsigned char*>(&archive[at]);
    archive.replace(at + 148, 7,
                    fmt::format("{:06o}", std::accumulate(header, header + 512, 0)) + '\0');
  }
  return archive;
}

}  // namespace

void fuzz::parse(const std::string& input) {
  open(input);
  open(with_right_checksums(input));
  open(tar::write({{std::string(bundle_manifest_name), input}}));
}

}  // namespace kiln

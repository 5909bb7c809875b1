#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/fuzz.h"
#include "tools/cli/process.h"
#include "tools/cli/tensor_files/tensor_files.h"

namespace kiln {
namespace {

/// What is accepted must be the same after it has been written and read again.
void read_twice(const std::string& path) {
  const cli::TensorFile file = cli::read_tensors(path);
  fuzz::insist([&] {
    const cli::TensorFile again = cli::parse_safetensors(cli::format_safetensors(file));
    return std::ranges::equal(file.tensors, again.tensors, [](const auto& a, const auto& b) {
      return a.first == b.first && a.second.dtype() == b.second.dtype() &&
             a.second.shape() == b.second.shape() &&
             cli::bytes_in_order(a.second) == cli::bytes_in_order(b.second);
    });
  });
}

}  // namespace

void fuzz::parse(const std::string& input) {
  static const cli::TemporaryDirectory directory;
  std::filesystem::create_directory(directory / "arrays");
  std::ofstream(directory / "arrays/x.npy") << input;
  std::ofstream(directory / "x.safetensors") << input;
  may_refuse([] { read_twice(directory / "arrays"); });
  read_twice(directory / "x.safetensors");
}

}  // namespace kiln

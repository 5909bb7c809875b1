#include "tools/cli/tensor_files/tensor_files.h"

#include <cstring>
#include <filesystem>

#include "dsl/format.h"
#include "dsl/text.h"
#include "runtime/cache/files.h"
#include "tools/cli/output.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t most_bytes = std::uint64_t{1} << 30;
constexpr const char* choices_file = "choices.txt";

bool has_suffix(const fs::path& path, std::string_view suffix) {
  return lower_case(path.extension().string()) == suffix;
}

template <class Parse>
auto parse_file(const std::string& path, const Parse& parse) {
  note_input(path);
  const std::optional<std::string> bytes = read_file(path, most_bytes);
  if (!bytes) fail("there is no file {}", path);
  try {
    return parse(*bytes);
  } catch (const std::exception& error) {
    fail("could not read {}: {}", path, error.what());
  }
}

}  // namespace

Tensor tensor_of(std::string_view bytes, const std::vector<std::int64_t>& extents, DType dtype) {
  const std::size_t size = Tensor::empty(extents, dtype, Device::meta()).span_bytes();
  if (bytes.size() != size) {
    fail("{} {} takes {} bytes, but there are {}", dtype, Shape(extents).to_string(), size,
         bytes.size());
  }
  Tensor tensor = Tensor::empty(extents, dtype, Device::cpu());
  if (size != 0) std::memcpy(tensor.data(), bytes.data(), size);
  return tensor;
}

std::string bytes_in_order(const Tensor& tensor) {
  if (tensor.numel() == 0) return "";
  const Tensor dense = tensor.to(Device::cpu());
  return {static_cast<const char*>(dense.data()), dense.span_bytes()};
}

TensorFile read_tensors(const std::string& path) {
  if (!fs::is_directory(path)) {
    if (has_suffix(path, ".npy") || has_suffix(path, ".npz"))
      fail("{}: give a directory with a NAME.npy for each tensor, or a .safetensors file", path);
    return parse_file(path, parse_safetensors);
  }
  TensorFile file{
      {}, std::string(trimmed(read_file(fs::path(path) / choices_file, 1 << 20).value_or("")))};
  for (const fs::path& each : fs::directory_iterator(path)) {
    // macOS leaves a hidden file beside each that it copies.
    if (has_suffix(each, ".npy") && !each.filename().string().starts_with('.'))
      file.tensors.emplace(each.stem(), parse_file(each, parse_npy));
  }
  return file;
}

void write_tensors(const std::string& path, const TensorFile& file) {
  if (has_suffix(path, ".safetensors")) return write_output(path, format_safetensors(file));
  if (has_suffix(path, ".npy") || has_suffix(path, ".npz"))
    fail("{}: give a directory, which gets a NAME.npy for each tensor, or a .safetensors file",
         path);
  fs::create_directories(path);
  for (const auto& [name, tensor] : file.tensors)
    write_output(fs::path(path) / (name + ".npy"), format_npy(tensor));
  write_output(fs::path(path) / choices_file, file.choices + "\n");
}

}  // namespace kiln::cli

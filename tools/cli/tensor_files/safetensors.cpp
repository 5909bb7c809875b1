// The length of a JSON header, that header, and then each tensor's bytes.
#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/support/json_integers.h"
#include "tools/cli/tensor_files/tensor_files.h"

namespace kiln::cli {
namespace {

using nlohmann::json;
using Spelling = std::pair<std::string_view, DType>;

constexpr auto spellings = std::to_array<Spelling>({{"BOOL", boolean},
                                                    {"I8", i8},
                                                    {"I16", i16},
                                                    {"I32", i32},
                                                    {"I64", i64},
                                                    {"U8", u8},
                                                    {"U16", u16},
                                                    {"U32", u32},
                                                    {"U64", u64},
                                                    {"F8_E4M3", f8e4m3},
                                                    {"F8_E5M2", f8e5m2},
                                                    {"F8_E8M0", f8e8m0},
                                                    {"F16", f16},
                                                    {"BF16", bf16},
                                                    {"F32", f32},
                                                    {"F64", f64}});
constexpr const char* metadata = "__metadata__";
constexpr const char* choices = "kiln.choices";

Tensor parse_entry(const json& entry, std::string_view data) {
  const auto name = entry.at("dtype").get<std::string>();
  const auto* spelling = std::ranges::find(spellings, name, &Spelling::first);
  if (spelling == spellings.end()) fail("Kiln does not read the dtype {}", name);
  const auto offsets = integers_at<std::uint64_t>(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1] || offsets[1] > data.size())
    fail("the tensor's data is truncated, or its offsets are wrong");
  return tensor_of(data.substr(offsets[0], offsets[1] - offsets[0]),
                   integers_at<std::int64_t>(entry, "shape"), spelling->second);
}

}  // namespace

TensorFile parse_safetensors(std::string_view bytes) {
  std::uint64_t length = 0;
  if (bytes.size() <= sizeof length || bytes[sizeof length] != '{')
    fail("it is not a safetensors file");
  std::memcpy(&length, bytes.data(), sizeof length);
  bytes.remove_prefix(sizeof length);
  if (length > bytes.size()) fail("its header is truncated");
  const json header = json::parse(bytes.substr(0, length));
  TensorFile file;
  for (const auto& [name, entry] : header.items()) try {
      if (name != metadata) file.tensors.emplace(name, parse_entry(entry, bytes.substr(length)));
      if (name == metadata && entry.is_object()) file.choices = entry.value(choices, "");
    } catch (const std::exception& error) {
      fail("in '{}': {}", name, error.what());
    }
  return file;
}

std::string format_safetensors(const TensorFile& file) {
  json header{{metadata, {{choices, file.choices}}}};
  // The widest come first, so that each is aligned.
  std::vector<std::pair<std::string, Tensor>> tensors(file.tensors.begin(), file.tensors.end());
  std::ranges::sort(tensors, {}, [](const auto& named) {
    return std::pair(-named.second.dtype().size(), named.first);
  });
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const DType dtype = tensor.dtype().is_packed() ? u8 : tensor.dtype();
    const std::size_t start = data.size();
    data += bytes_in_order(tensor);
    header[name] = {{"dtype", std::ranges::find(spellings, dtype, &Spelling::second)->first},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {start, data.size()}}};
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
  return std::string(length.begin(), length.end()) + text + data;
}

}  // namespace kiln::cli

// NumPy's format, in its versions 1 to 3.
#include <algorithm>
#include <regex>

#include "dsl/format.h"
#include "dsl/text.h"
#include "tools/cli/tensor_files/tensor_files.h"

namespace kiln::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
/// As in NumPy, which also keeps the regular expressions below from taking long.
constexpr std::size_t longest_header = 10000;

/// For example "f4"; empty if NumPy has no such dtype.
std::string code_of(DType dtype) {
  if (dtype == bf16 || dtype.is_fp8() || dtype.is_encoded()) return "";
  const char kind = dtype.is_float()            ? 'f'
                    : dtype == boolean          ? 'b'
                    : dtype.is_signed_integer() ? 'i'
                                                : 'u';
  return fmt::format("{}{}", kind, dtype.size());
}

/// An entry of the header, which is a Python dict.
class HeaderField {
 public:
  /// `value` is a regular expression with one group.
  HeaderField(std::string_view key, std::string_view value)
      : key_(key), pattern_(fmt::format(R"(['"]{}['"] *: *{})", key, value)) {}

  std::string in(const std::string& header) const {
    std::smatch match;
    if (!std::regex_search(header, match, pattern_))
      fail("its header has no valid '{}'; only plain arrays are supported", key_);
    return match[1];
  }

 private:
  std::string_view key_;
  std::regex pattern_;
};

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  if (bytes.size() < 12 || !bytes.starts_with(magic)) fail("it is not a .npy file");
  const int version = static_cast<unsigned char>(bytes[magic.size()]);
  if (version < 1 || version > 3)
    fail("its format version is {}, but Kiln reads versions 1 to 3", version);
  const std::size_t start = version == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t i = start; i-- > 8;) length = length << 8 | static_cast<unsigned char>(bytes[i]);
  if (length > std::min(bytes.size() - start, longest_header))
    fail("its header is cut short or too long");
  const std::string header(bytes.substr(start, length));

  static const HeaderField descr("descr", R"(['"]([<>|=][^'"]{1,20})['"])");
  static const HeaderField shape("shape", R"(\(([\dL, ]{0,300})\))");
  static const HeaderField fortran_order("fortran_order", "(True|False)");
  const std::string described = descr.in(header);
  const auto* dtype = std::ranges::find(all_dtypes, described.substr(1), code_of);
  if (dtype == all_dtypes.end()) fail("Kiln has no dtype for '{}'; save it as float32", described);
  std::vector<std::int64_t> extents;
  for (const std::string& extent : split_list(shape.in(header), ","))
    extents.push_back(std::stoll(extent));

  std::string data(bytes.substr(start + length));
  for (std::size_t at = 0; described[0] == '>' && at + dtype->size() <= data.size();
       at += dtype->size())
    std::ranges::reverse(std::span(data).subspan(at, dtype->size()));
  if (fortran_order.in(header) == "False") return tensor_of(data, extents, *dtype);
  std::ranges::reverse(extents);
  Tensor tensor = tensor_of(data, extents, *dtype);
  for (int dim = 0; dim < tensor.rank() / 2; ++dim) tensor = tensor.transpose(dim, -1 - dim);
  return tensor;
}

std::string format_npy(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype.is_encoded()) return format_npy(tensor.bitcast(u8));
  if (code_of(dtype).empty())
    return format_npy(
        Tensor::from(tensor.to_vector<float>(), f32, Device::cpu()).reshape(tensor.shape()));
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code_of(dtype),
                  fmt::join(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  const std::string lengths{1, 0, static_cast<char>(header.size()),
                            static_cast<char>(header.size() >> 8)};
  return std::string(magic) + lengths + header + bytes_in_order(tensor);
}

}  // namespace kiln::cli

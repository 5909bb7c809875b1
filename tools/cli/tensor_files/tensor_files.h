// Named tensors on disk, as NumPy and PyTorch read and write them.
#pragma once

#include <kiln/tensor.h>

#include <map>
#include <string>
#include <string_view>

namespace kiln::cli {

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  /// A case's decisions, as `-D` takes them. It is empty in a file that Kiln did not write.
  std::string choices = {};
};

/// A path that ends in .safetensors is such a file. Any other is a directory of NAME.npy files.
TensorFile read_tensors(const std::string& path);
void write_tensors(const std::string& path, const TensorFile& file);

// The parsers throw an error that says what is wrong with the bytes.

Tensor parse_npy(std::string_view bytes);
/// A float dtype that NumPy lacks is widened to f32, and an encoded one is written as bytes.
std::string format_npy(const Tensor& tensor);

TensorFile parse_safetensors(std::string_view bytes);
std::string format_safetensors(const TensorFile& file);

/// A contiguous tensor on the host. Throws unless the bytes are just as many as it takes.
Tensor tensor_of(std::string_view bytes, const std::vector<std::int64_t>& extents, DType dtype);
/// The elements in row-major order.
std::string bytes_in_order(const Tensor& tensor);

}  // namespace kiln::cli

// Operators that only move elements.
#include "dsl/unsigned_dtype.h"
#include "kernels/ops/support.h"

namespace kiln::ops {
namespace {

constexpr int block_size = 1024;

/// The programs walk the result in order, so short rows idle no thread.
void trace_embedding(Ptr weight, Ptr ids, Ptr out, Index rows, Index width, Index row_stride,
                     Index n) {
  const Value offsets = program_id(0) * block_size + arange(0, block_size);
  const Value id = cast(load(ids + offsets / width, offsets < n), i64);
  const Value is_valid = (id >= 0) & (id < rows);
  device_assert(is_valid, "embedding: an id is negative, or not below the number of rows");
  store(out + offsets, load(weight + id * row_stride + offsets % width, (offsets < n) & is_valid),
        offsets < n);
}

const KernelOf look_up(
    "kiln.embedding",
    "Ptr weight, Ptr ids, Ptr out, Index rows, Index width, Index row_stride, Index n",
    &trace_embedding);

}  // namespace

Tensor embedding(const Tensor& weight, const Tensor& ids) {
  const Expect expect{"embedding"};
  if (weight.rank() != 2)
    expect.fail("weight",
                "must have two dimensions, but has the shape " + weight.shape().to_string());
  if (!ids.dtype().is_integer())
    expect.fail("ids", fmt::format("must hold integers, not {}", ids.dtype()));
  expect.on_device_of(weight, "ids", ids);
  const std::int64_t width = weight.size(1);
  Tensor out = Tensor::empty(with_extent(ids.unsqueeze(-1).shape(), ids.rank(), width),
                             weight.dtype(), weight.device());
  if (out.numel() == 0) return out;
  if (weight.size(0) == 0) expect.fail("weight", "has no rows");
  const DType bits = unsigned_dtype(weight.dtype().size());
  const Tensor rows = weight.stride(1) == 1 ? weight : weight.clone();
  look_up[cdiv(out.numel(), block_size)](rows.bitcast(bits), ids.contiguous(), out.bitcast(bits),
                                         rows.size(0), width, rows.stride(0), out.numel());
  return out;
}

Tensor concat(const std::vector<Tensor>& tensors, int dim) {
  const Expect expect{"concat"};
  if (tensors.empty()) expect.fail("tensors", "is empty");
  const Tensor& first = tensors[0];
  if (dim < -first.rank() || dim >= first.rank())
    expect.fail("dim", fmt::format("is {}, but the tensors have {} dimensions", dim, first.rank()));
  if (dim < 0) dim += first.rank();
  const Shape others = with_extent(first.shape(), dim, 0);
  std::int64_t length = 0;
  DType dtype = first.dtype();
  for (std::size_t i = 0; const Tensor& tensor : tensors) {
    if (tensor.device() != first.device() || with_extent(tensor.shape(), dim, 0) != others) {
      expect.fail("tensors",
                  fmt::format("may differ only in dimension {}, but tensor {} is {} on {} and the "
                              "first is {} on {}",
                              dim, i, tensor.shape().to_string(), tensor.device().to_string(),
                              first.shape().to_string(), first.device().to_string()));
    }
    length += tensor.size(dim);
    dtype = promote(dtype, tensor.dtype());
    ++i;
  }
  Tensor out = Tensor::empty(with_extent(others, dim, length), dtype, first.device());
  for (std::int64_t start = 0; const Tensor& tensor : tensors) {
    const Tensor part = out.slice(dim, start, start + tensor.size(dim));
    tensor.dtype() == dtype ? part.copy_from(tensor) : void(part.assign(tensor));
    start += tensor.size(dim);
  }
  return out;
}

}  // namespace kiln::ops

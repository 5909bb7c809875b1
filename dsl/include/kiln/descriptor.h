/// @file
/// Tensor descriptors, which load and store whole blocks and handle the tensor's edges.
#pragma once

#include <kiln/error.h>
#include <kiln/shape.h>
#include <kiln/value.h>

#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// A view of memory that is loaded and stored in blocks. `make_tensor_descriptor` makes one.
class TensorDescriptor {
 public:
  /// Takes the arguments of `make_tensor_descriptor`.
  TensorDescriptor(const Value& base, const std::vector<Operand>& shape,
                   const std::vector<Operand>& strides, const Shape& block_shape, Location at);

  /// Returns the shape of the tiles that are loaded and stored.
  const Shape& block_shape() const { return block_shape_; }

  /// Loads the block whose first element is at `offsets`. Elements outside the tensor are 0.
  Value load(const std::vector<Operand>& offsets, Location at = Location::current()) const;
  /// Stores the part of the block at `offsets` that lies inside the tensor. `value` is cast, and is
  /// broadcast to the block.
  void store(const std::vector<Operand>& offsets, const Operand& value,
             Location at = Location::current()) const;

 private:
  Value base_;
  std::vector<Value> shape_;
  std::vector<Value> strides_;
  Shape block_shape_;
};

/// Describes the memory at `base`, to be accessed in tiles of `block_shape`. `shape` and `strides`
/// have an integer scalar for each dimension, and count elements. Any strides and offsets are
/// valid. For speed, give the contiguous dimension the literal stride 1.
///
///     auto matrix = make_tensor_descriptor(a, {m, k}, {stride, 1}, {128, 64});
///     auto tile = matrix.load({program_id(0) * 128, start});
inline TensorDescriptor make_tensor_descriptor(const Value& base, const std::vector<Operand>& shape,
                                               const std::vector<Operand>& strides,
                                               const Shape& block_shape,
                                               Location at = Location::current()) {
  return {base, shape, strides, block_shape, at};
}

}  // namespace kiln
#pragma GCC visibility pop

// A thread's accesses to a matrix in shared memory. The thread holds such a matrix as its offset.
#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln {

/// A fragment of A, and one of the result, has this many words.
inline constexpr unsigned kFragmentWords = 4;

class SharedMatrix {
 public:
  SharedMatrix(Communication& program, Value matrix);

  const SharedLayout& layout() const { return layout_; }
  /// Where the element in register `reg` of that layout lies.
  Expr offsetOf(const FlatLayout& layout, unsigned reg) const;
  /// Returns the offset, before the swizzle, at which a warp group's part starts. `warps` are the
  /// bases of the bits of its first warp's id.
  Expr linearOffsetOf(ArrayRef<unsigned> warps, unsigned index) const;

  void write(const FlatLayout& layout, const Registers& elements) const;
  /// With `shift`, an i32, each element comes from the index that is so much further on.
  Registers read(const FlatLayout& layout, std::optional<Expr> shift = std::nullopt) const;
  /// Reads the 32-bit words of tensor-core fragments, with `shift` added to each index.
  Registers readFragments(const FlatLayout& layout, unsigned shift) const;

 private:
  Expr offsetOf(ArrayRef<unsigned> threads, unsigned index,
                std::optional<Expr> shift = std::nullopt) const;
  /// Calls `access` with the registers of each vector, lowest address first.
  void forEachVector(const FlatLayout& layout, function_ref<void(ArrayRef<unsigned>)> access) const;

  Communication& program_;
  Expr start_;
  Type scalar_;
  SharedLayout layout_;
  BitMap address_;
};

/// Joins neighbouring elements into 32-bit words.
Registers packWords(ArrayRef<Expr> elements);

}  // namespace mlir::kiln

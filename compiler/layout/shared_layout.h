// Where the elements of a matrix lie in shared memory, in the one form that `ldmatrix`, `wgmma` and
// TMA all take.
//
// The matrix is cut into panels, at most 128 bytes wide along its contiguous dimension. A panel's
// lines follow each other, and then the next panel's. Eight lines at one column would so hit the
// same banks; therefore the 16-byte pieces of a line are swizzled, by xoring bits 7 and up of the
// address into bits 4 and up. For f16[64, 128]:
//
//   linear    - | j0 j1 j2 | j3    j4    j5    | i0 i1 i2 i3 i4 i5 | j6
//   address   - | j0 j1 j2 | j3^i0 j4^i1 j5^i2 | i0 i1 i2 i3 i4 i5 | j6
#pragma once

#include "compiler/layout/flat_layout.h"

namespace mlir::kiln {

struct SharedLayout {
  /// After this many bytes every swizzle repeats, so a matrix starts at a multiple of it.
  static constexpr unsigned kAlignment = 1024;

  unsigned rows;
  unsigned columns;
  unsigned elementBytes;
  /// Whether the columns are contiguous rather than the rows.
  bool transposed;

  unsigned numLines() const { return transposed ? columns : rows; }
  unsigned lineLength() const { return transposed ? rows : columns; }
  unsigned panelWidthBytes() const;
  unsigned panelBytes() const { return panelWidthBytes() * numLines(); }
  /// Returns the distance from one such matrix to the next in a ring.
  unsigned slotBytes() const;

  /// These map the bits of the row-major index to those of the address in bytes, before and after
  /// the swizzle.
  BitMap linear() const;
  BitMap address() const;
};

}  // namespace mlir::kiln

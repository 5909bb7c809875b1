// Where a tile lies in shared memory on its way from one layout to another.
//
// The writer's registers are the lowest bits of the address, so it stores vectors, and its lanes
// are the next, so those cover the 32 banks. The reader's lanes may then differ only in high bits,
// and all hit one bank. Xoring each such bit into a bank bit that they do not use spreads them,
// and only reorders the banks for the writer. For a 64 x 64 transposition of 16-bit elements:
//
//   writer   registers j0 j1 j2   lanes j3 j4 j5 i0 i1
//   reader   registers i0 i1 i2   lanes i3 i4 i5 j0 j1
//   address  j0 j1 j2 | j3^i3 j4^i4 j5^i5 | i0 i1 ...
#pragma once

#include "compiler/layout/flat_layout.h"

namespace mlir::kiln {

struct Staging {
  /// Uses no more than `wantedBytes` if it can.
  static Staging plan(const FlatLayout& from, const FlatLayout& to, unsigned elementBytes,
                      unsigned wantedBytes);

  /// Maps an element's index to its offset, in elements.
  BitMap address;
  unsigned numElements = 1;
  /// A large tile moves in pieces, one for each value of these bits of the index. They are among
  /// the reader's registers.
  std::vector<unsigned> pieceBases;
  /// The bits of the index within one store, lowest address first. A load has the first few.
  std::vector<unsigned> vector;
  unsigned numLoadBits = 0;
};

}  // namespace mlir::kiln

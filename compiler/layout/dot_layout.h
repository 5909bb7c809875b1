// The layouts of a `dot` of [M, K] by [K, N].
//
// A warp's `mma` adds to 16 x 8 of the result, from 32 bytes of each row of A and column of B. With
// e elements in a 32-bit word, its fragments are these; m8 is the bit of the row that is worth 8:
//
//            within a word   words     lanes
//   result                   n1 m8     n2 n4   m1 m2 m4
//   A        k1 .. k(e/2)    m8 k4e    ke k2e  m1 m2 m4
//   B        k1 .. k(e/2)    k4e       ke k2e  n1 n2 n4
//
// `wgmma` has the same result and A, on four warps that lie below each other. So one layout serves
// both, and a 16-bit result is the next product's A without moving between threads.
#pragma once

#include "compiler/layout/flat_layout.h"

namespace mlir::kiln {

/// The bytes along K that one tensor-core instruction takes.
inline constexpr unsigned kStepBytes = 32;
inline constexpr unsigned kWarpsPerGroup = 4;
inline constexpr unsigned kMaxWgmmaColumns = 256;
inline constexpr unsigned kRegistersPerMultiprocessor = 65536;

struct DotShape {
  unsigned m;
  unsigned n;
  unsigned k;
  unsigned elementBytes;

  bool fitsTensorCores() const { return m >= 16 && n >= 8 && k * elementBytes >= kStepBytes; }

  /// The result's layout. Its registers are one fragment, then further ones along N, then along M.
  /// Each warp gets a part that is near to square, or whole rows if there are enough.
  FlatLayout forTensorCores(unsigned numWarps, bool wholeRows) const;
  /// The result's layout without tensor cores, where the reads of shared memory set the pace. An
  /// operand that is contiguous along K is read in vectors along K, from neighbouring lines, which
  /// the swizzle puts in different banks. For any other, a thread has runs of four lines.
  FlatLayout forMultiplyAdds(unsigned numWarps, bool aAlongK, bool bAlongK) const;

  /// What each thread needs of the first `depth` columns of A or rows of B, for a result in that
  /// layout. Fragments come in the result's order, and further steps along K last.
  FlatLayout fragmentsOfA(const FlatLayout& result, unsigned depth) const;
  FlatLayout fragmentsOfB(const FlatLayout& result) const;
  FlatLayout factorsOfA(const FlatLayout& result, unsigned depth) const;
  FlatLayout factorsOfB(const FlatLayout& result, unsigned depth) const;

  /// These map an index into the result to the index of its row in A, or of its column in B.
  unsigned inA(unsigned index) const { return index / n * k; }
  unsigned inB(unsigned index) const { return index % n; }
};

/// The layout in which a thread has `run` neighbours along the last dimension, and each element
/// stays among the lanes that share its row. It is as near to that as `layout` allows.
FlatLayout withLongerRuns(const FlatLayout& layout, unsigned columns, unsigned run);

}  // namespace mlir::kiln

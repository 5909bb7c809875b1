// A linear layout on the row-major index of a tile rather than on its coordinates.
//
// Extents are powers of two, so that index is the coordinates' bits side by side, and each basis is
// one bit of it or 0. A reshape changes nothing here, a transposition reorders the bits, and a
// reduction drops some. So all that moves elements is worked out in this form.
#pragma once

#include "compiler/layout/linear_layout.h"

namespace mlir::kiln {

using Extents = std::span<const std::int64_t>;

/// For each bit of the index into one tile, the bit that it is in another, or 0 if that has none.
using BitMap = std::vector<unsigned>;

/// The bits of the index that are the coordinate along `dim`.
unsigned bitsOfDimension(Extents shape, unsigned dim);
/// Maps a tile's index to that of a tile that lacks the bits in `dropped`.
BitMap dropping(Extents shape, unsigned dropped);
/// Maps the index of a permuted tile, whose dimension `i` is `dims[i]`, to that of its source.
BitMap unpermuting(Extents source, Extents dims);
/// The map must drop no bits.
BitMap inverse(const BitMap& map);

/// The xor of the bases whose bits are set in `bits`.
unsigned combineBases(std::span<const unsigned> bases, unsigned bits);

struct FlatLayout {
  std::vector<unsigned> registers;
  /// The lanes' bases, and then the warps'.
  std::vector<unsigned> threads;

  static FlatLayout of(const LinearLayout& layout, Extents shape);
  LinearLayout withShape(Extents shape) const;

  unsigned numRegisters() const { return 1U << registers.size(); }
  unsigned indexOf(unsigned reg, unsigned thread = 0) const {
    return combineBases(registers, reg) ^ combineBases(threads, thread);
  }
  /// The register that holds an element, in whichever thread has it.
  unsigned registerOf(unsigned index) const;
  /// The bits of a thread's id whose bases are among `indexBits`.
  unsigned threadBitsIn(unsigned indexBits) const;
  /// Returns the bits of a thread's id whose bases are 0.
  unsigned redundantThreadBits() const;

  /// The layout in which each thread holds just what its elements map to.
  FlatLayout project(const BitMap& map) const;

  friend bool operator==(const FlatLayout&, const FlatLayout&) = default;
};

}  // namespace mlir::kiln

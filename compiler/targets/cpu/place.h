// Which elements of a tile the lanes of a vector hold, in one iteration of a sweep.
//
// A sweep counts through a tile with one number, whose bits are the lane, the inner loop's counter
// and the outer loop's. Each of them stands for one bit of the tile's row-major index, or for none.
// So a reshape changes nothing, a permutation reorders the bits, and a broadcast drops some. A lane
// bit that stands for none takes no room: with all of them dropped, the vector is a scalar.
#pragma once

#include "compiler/targets/cpu/lanes.h"

namespace mlir::kiln::cpu {

/// A vector has 16 lanes on every processor, so that the order of a sum is the same on all.
inline constexpr unsigned kVectorBits = 4;

/// The i64 counters of a sweep's loops. The inner one counts elements.
struct Counters {
  Value inner;
  Value outer;
};

struct Place {
  /// The lanes and then the inner loop walk the index bits in `fast`. The outer loop walks the
  /// other bits. If the inner loop would have no bits, it takes those instead.
  static Place traversing(unsigned fast, int64_t numElements, unsigned maxLaneBits);

  unsigned numLanes() const { return 1U << llvm::popcount(laneBits()); }
  /// The bits of the index that vary from lane to lane, and in the inner loop.
  unsigned laneBits() const;
  unsigned innerBits() const;
  /// What a lane adds to the first lane's index.
  unsigned offsetOf(unsigned lane) const;
  /// The index of the first lane, as an i64.
  Expr index(Emitter& emit, const Counters& counters) const;

  Place mapped(const BitMap& map) const;
  /// Returns this place with those bits of the index cleared.
  Place without(unsigned bits) const;
  Place atLane(unsigned lane) const;
  /// Returns this place with that many of the inner loop's first bits turned into lanes.
  Place widened(unsigned bits) const;

  friend auto operator<=>(const Place&, const Place&) = default;

  std::vector<unsigned> lanes;
  std::vector<unsigned> inner;
  std::vector<unsigned> outer;
  /// The index is xored with it. It has no lane bits.
  unsigned flipped = 0;
};

/// Whether it has one element, which is then an ordinary scalar of the program.
inline bool isSingle(Value tile) { return numElementsOf(tile) == 1; }

/// Repeats the lanes of a value at `from` to fill `to`, of which `from` has dropped some bits.
Expr spread(Expr x, const Place& from, const Place& to);
/// Builds a constant that has `place.offsetOf(lane)` in each lane.
Expr laneOffsets(Emitter& emit, const Place& place, Type integer);
}  // namespace mlir::kiln::cpu

// Which thread holds which element of a tile.
//
// An element is found by three indices: the warp, the lane within the warp, and the register within
// the thread. A linear layout gives each *bit* of those indices a basis vector of tile coordinates;
// the element is the xor of the vectors of the bits that are set.
//
// A tile of 1024 elements on 4 warps, 8 neighbours to a thread:
//
//   register = [[1], [2], [4]]    lane = [[8], [16], [32], [64], [128]]    warp = [[256], [512]]
//
// Register 5 (bits 0 and 2) of lane 3 (bits 0 and 1) of warp 2 (bit 1) holds element
// 1 ^ 4 ^ 8 ^ 16 ^ 512 = 541. A zero vector means that its bit makes no difference, so several
// threads hold one element: this is how a small tile is spread over many threads.
//
// One form covers blocked, sliced and tensor-core layouts, so questions such as "how many
// neighbours does a thread hold?" are answered once for all of them.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace mlir::kiln {

inline constexpr unsigned kLaneBits = 5;
inline constexpr unsigned kWarpSize = 1U << kLaneBits;

struct LinearLayout {
  using Coordinates = std::vector<std::int64_t>;
  /// One vector for each bit of an index, lowest first.
  using Bases = std::vector<Coordinates>;

  Bases registers;
  Bases lanes;
  Bases warps;

  /// Gives each thread `run` neighbours along `fastDim`, the next thread the next ones and so on,
  /// so that a warp's accesses coalesce. What is left over goes to further registers.
  static LinearLayout blocked(std::span<const std::int64_t> shape, unsigned fastDim, unsigned run,
                              unsigned numWarps);

  unsigned rank() const { return static_cast<unsigned>(lanes.front().size()); }
  unsigned numRegisters() const { return 1U << registers.size(); }
  /// The lanes' bases and then the warps': one for each bit of a thread's id.
  Bases threads() const;

  Coordinates apply(unsigned reg, unsigned thread) const;

  /// How many consecutive registers hold consecutive elements along `dim`.
  unsigned run(unsigned dim) const;
  /// Cuts `dim` into aligned groups of `length`. Gives the thread's first register in the group of
  /// `reg`, and how many elements further on `reg` is.
  std::pair<unsigned, std::int64_t> firstInGroup(unsigned reg, unsigned dim,
                                                 std::int64_t length) const;
  /// The bits of a thread's id that make no difference. Of the threads that hold one element, the
  /// one with these bits clear is its owner.
  unsigned redundantThreadBits() const;

  /// Whether the non-zero bases are exactly the single bits of the coordinates of `shape`. Then
  /// every element is held, and xor is the same as addition.
  bool covers(std::span<const std::int64_t> shape) const;

  friend bool operator==(const LinearLayout&, const LinearLayout&) = default;
};

}  // namespace mlir::kiln

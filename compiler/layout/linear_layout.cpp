#include "compiler/layout/linear_layout.h"

#include <algorithm>
#include <bit>

namespace mlir::kiln {
namespace {

using Bases = LinearLayout::Bases;
using Coordinates = LinearLayout::Coordinates;

Coordinates axisVector(std::size_t rank, std::size_t dim, std::int64_t step) {
  Coordinates basis(rank);
  basis[dim] = step;
  return basis;
}

bool isZero(const Coordinates& basis) {
  return std::ranges::all_of(basis, [](std::int64_t step) { return step == 0; });
}

/// The bits of a tile's coordinates: those of `fastDim`, then the others from the innermost out.
Bases coordinateBits(std::span<const std::int64_t> shape, std::size_t fastDim) {
  Bases bits;
  const auto append = [&](std::size_t dim) {
    for (std::int64_t step = 1; step < shape[dim]; step *= 2) {
      bits.push_back(axisVector(shape.size(), dim, step));
    }
  };
  append(fastDim);
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    if (dim != fastDim) append(dim);
  }
  return bits;
}

void accumulate(Coordinates& sum, const Bases& bases, unsigned index) {
  for (std::size_t bit = 0; bit < bases.size(); ++bit) {
    if ((index >> bit & 1) == 0) continue;
    for (std::size_t dim = 0; dim < sum.size(); ++dim) sum[dim] ^= bases[bit][dim];
  }
}

}  // namespace

LinearLayout LinearLayout::blocked(std::span<const std::int64_t> shape, unsigned fastDim,
                                   unsigned run, unsigned numWarps) {
  const Bases bits = coordinateBits(shape, fastDim);
  auto next = bits.begin();
  const auto take = [&](Bases& bases, std::int64_t count) {
    for (; count > 1; count /= 2) {
      bases.push_back(next == bits.end() ? Coordinates(shape.size()) : *next++);
    }
  };
  LinearLayout layout;
  take(layout.registers, std::min<std::int64_t>(run, shape[fastDim]));
  take(layout.lanes, kWarpSize);
  // Without vectors the addresses may be misaligned. A warp then keeps to one stretch of memory, so
  // that it completes the sectors which its accesses straddle itself.
  while (run == 1 && bits.end() - next > std::countr_zero(numWarps))
    layout.registers.push_back(*next++);
  take(layout.warps, numWarps);
  layout.registers.insert(layout.registers.end(), next, bits.end());
  return layout;
}

Bases LinearLayout::threads() const {
  Bases bases = lanes;
  bases.insert(bases.end(), warps.begin(), warps.end());
  return bases;
}

Coordinates LinearLayout::apply(unsigned reg, unsigned thread) const {
  Coordinates sum(rank());
  accumulate(sum, registers, reg);
  accumulate(sum, lanes, thread % kWarpSize);
  accumulate(sum, warps, thread / kWarpSize);
  return sum;
}

unsigned LinearLayout::run(unsigned dim) const {
  unsigned length = 1;
  for (const Coordinates& basis : registers) {
    if (basis != axisVector(rank(), dim, length)) break;
    length *= 2;
  }
  return length;
}

std::pair<unsigned, std::int64_t> LinearLayout::firstInGroup(unsigned reg, unsigned dim,
                                                             std::int64_t length) const {
  std::int64_t offset = 0;
  for (unsigned bit = 0; bit < registers.size(); ++bit) {
    const std::int64_t step = registers[bit][dim];
    if ((reg >> bit & 1) == 0 || step == 0 || step >= length) continue;
    reg ^= 1U << bit;
    offset += step;
  }
  return {reg, offset};
}

unsigned LinearLayout::redundantThreadBits() const {
  const Bases bases = threads();
  unsigned bits = 0;
  for (std::size_t bit = 0; bit < bases.size(); ++bit) {
    if (isZero(bases[bit])) bits |= 1U << bit;
  }
  return bits;
}

bool LinearLayout::covers(std::span<const std::int64_t> shape) const {
  if (shape.size() != rank()) return false;
  if (!std::ranges::all_of(shape, std::has_single_bit<std::uint64_t>)) return false;
  Bases bases = threads();
  std::erase_if(bases, isZero);
  bases.insert(bases.end(), registers.begin(), registers.end());
  return std::ranges::is_permutation(bases, coordinateBits(shape, 0));
}

}  // namespace mlir::kiln

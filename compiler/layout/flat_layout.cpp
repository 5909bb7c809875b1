#include "compiler/layout/flat_layout.h"

#include <bit>

namespace mlir::kiln {
namespace {

unsigned strideOf(Extents shape, std::size_t dim) {
  unsigned stride = 1;
  for (const std::int64_t extent : shape.subspan(dim + 1)) stride *= extent;
  return stride;
}

unsigned numBitsOf(Extents shape) {
  unsigned count = 0;
  for (const std::int64_t extent : shape) count += std::countr_zero(static_cast<unsigned>(extent));
  return count;
}

unsigned positionsOf(std::span<const unsigned> bases, unsigned indexBits) {
  unsigned positions = 0;
  for (std::size_t bit = 0; bit < bases.size(); ++bit) {
    if ((bases[bit] & indexBits) != 0) positions |= 1U << bit;
  }
  return positions;
}

}  // namespace

unsigned bitsOfDimension(Extents shape, unsigned dim) {
  return (shape[dim] - 1) * strideOf(shape, dim);
}

BitMap dropping(Extents shape, unsigned dropped) {
  BitMap map(numBitsOf(shape));
  unsigned kept = 0;
  for (std::size_t bit = 0; bit < map.size(); ++bit)
    map[bit] = (dropped >> bit & 1) != 0 ? 0 : 1U << kept++;
  return map;
}

BitMap unpermuting(Extents source, Extents dims) {
  BitMap map;
  for (std::size_t dim = dims.size(); dim-- > 0;) {
    for (unsigned step = 1; step < source[dims[dim]]; step *= 2)
      map.push_back(step * strideOf(source, dims[dim]));
  }
  return map;
}

BitMap inverse(const BitMap& map) {
  BitMap inverted(map.size());
  for (std::size_t bit = 0; bit < map.size(); ++bit)
    inverted[std::countr_zero(map[bit])] = 1U << bit;
  return inverted;
}

unsigned combineBases(std::span<const unsigned> bases, unsigned bits) {
  unsigned sum = 0;
  for (std::size_t bit = 0; bit < bases.size(); ++bit) {
    if ((bits >> bit & 1) != 0) sum ^= bases[bit];
  }
  return sum;
}

FlatLayout FlatLayout::of(const LinearLayout& layout, Extents shape) {
  const auto flatten = [&](const LinearLayout::Bases& bases) {
    std::vector<unsigned> indices(bases.size());
    for (std::size_t i = 0; i < bases.size(); ++i) {
      for (std::size_t dim = 0; dim < shape.size(); ++dim)
        indices[i] = indices[i] * shape[dim] + bases[i][dim];
    }
    return indices;
  };
  return {flatten(layout.registers), flatten(layout.threads())};
}

LinearLayout FlatLayout::withShape(Extents shape) const {
  const auto unflatten = [&](std::span<const unsigned> indices) {
    LinearLayout::Bases bases(indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i) {
      for (std::size_t dim = 0; dim < shape.size(); ++dim)
        bases[i].push_back(indices[i] / strideOf(shape, dim) % shape[dim]);
    }
    return bases;
  };
  return {unflatten(registers), unflatten(std::span(threads).first(kLaneBits)),
          unflatten(std::span(threads).subspan(kLaneBits))};
}

unsigned FlatLayout::registerOf(unsigned index) const { return positionsOf(registers, index); }
unsigned FlatLayout::threadBitsIn(unsigned indexBits) const {
  return positionsOf(threads, indexBits);
}
unsigned FlatLayout::redundantThreadBits() const {
  return ((1U << threads.size()) - 1) ^ threadBitsIn(~0U);
}

FlatLayout FlatLayout::project(const BitMap& map) const {
  FlatLayout projected = *this;
  for (unsigned& basis : projected.registers) basis = combineBases(map, basis);
  for (unsigned& basis : projected.threads) basis = combineBases(map, basis);
  std::erase(projected.registers, 0);
  return projected;
}

}  // namespace mlir::kiln

#include "compiler/layout/dot_layout.h"

#include <algorithm>
#include <utility>

namespace mlir::kiln {
namespace {

using FlatBases = std::vector<unsigned>;

/// Appends `first * unit`, twice that and so on, below `end * unit`.
void appendSteps(FlatBases& bases, unsigned first, unsigned end, unsigned unit = 1) {
  for (unsigned step = first; step < end; step *= 2) bases.push_back(step * unit);
}

template <class Map>
void appendMapped(FlatBases& bases, std::span<const unsigned> from, bool keepsZeros, Map map) {
  for (const unsigned basis : from) {
    if (keepsZeros || map(basis) != 0) bases.push_back(map(basis));
  }
}

}  // namespace

FlatLayout DotShape::forTensorCores(unsigned numWarps, bool wholeRows) const {
  FlatLayout layout{{1, 8 * n}, {2, 4, n, 2 * n, 4 * n}};
  unsigned rows = 16;    // That the warps span together.
  unsigned columns = n;  // Of each warp.
  for (unsigned warps = 1; warps < numWarps; warps *= 2) {
    if (rows < m && (wholeRows || columns == 8 || 16 * m / rows >= columns)) {
      layout.threads.push_back(n * std::exchange(rows, 2 * rows));
    } else {
      layout.threads.push_back(columns > 8 ? columns /= 2 : 0);
    }
  }
  appendSteps(layout.registers, 8, columns);
  appendSteps(layout.registers, rows, m, n);
  return layout;
}

FlatLayout DotShape::forMultiplyAdds(unsigned numWarps, bool aAlongK, bool bAlongK) const {
  const unsigned share = std::max(m * n / (numWarps * kWarpSize), 1U);
  unsigned columns = bAlongK ? 1 : std::min({4U, n, share});
  unsigned rows = aAlongK ? 1 : std::min({4U, m, share / columns});
  FlatLayout layout;
  appendSteps(layout.registers, 1, columns);
  appendSteps(layout.registers, 1, rows, n);

  unsigned height = m;  // Of each thread's part.
  unsigned width = n;
  for (unsigned bit = 1; bit < numWarps * kWarpSize; bit *= 2) {
    // A read of vectors takes half the time if lanes that are 1 or 2 apart read the same one. So a
    // warp is 4 x 8 lanes, with the two lowest bits on different axes.
    const bool prefersRow = bit < kWarpSize ? bit == 2 || bit == 16 : height >= width;
    if (rows < m && (prefersRow || columns == n)) {
      layout.threads.push_back(n * std::exchange(rows, 2 * rows));
      height /= 2;
    } else {
      layout.threads.push_back(columns < n ? std::exchange(columns, 2 * columns) : 0);
      width /= 2;
    }
  }
  appendSteps(layout.registers, columns, n);
  appendSteps(layout.registers, rows, m, n);
  return layout;
}

FlatLayout DotShape::fragmentsOfA(const FlatLayout& result, unsigned depth) const {
  const unsigned e = 4 / elementBytes;
  const auto map = [this](unsigned basis) { return inA(basis); };
  FlatLayout layout{{}, {e, 2 * e}};
  appendSteps(layout.registers, 1, e);
  layout.registers.insert(layout.registers.end(), {8 * k, 4 * e});
  appendMapped(layout.registers, std::span(result.registers).subspan(2), false, map);
  appendSteps(layout.registers, 8 * e, depth);
  appendMapped(layout.threads, std::span(result.threads).subspan(2), true, map);
  return layout;
}

FlatLayout DotShape::fragmentsOfB(const FlatLayout& result) const {
  const unsigned e = 4 / elementBytes;
  const auto map = [this](unsigned basis) { return inB(basis); };
  FlatLayout layout{{}, {e * n, 2 * e * n, 1, 2, 4}};
  appendSteps(layout.registers, 1, e, n);
  layout.registers.push_back(4 * e * n);
  appendMapped(layout.registers, std::span(result.registers).subspan(2), false, map);
  appendMapped(layout.threads, std::span(result.threads).subspan(kLaneBits), true, map);
  return layout;
}

FlatLayout DotShape::factorsOfA(const FlatLayout& result, unsigned depth) const {
  const auto map = [this](unsigned basis) { return inA(basis); };
  FlatLayout layout;
  appendSteps(layout.registers, 1, depth);
  appendMapped(layout.registers, result.registers, false, map);
  appendMapped(layout.threads, result.threads, true, map);
  return layout;
}

FlatLayout DotShape::factorsOfB(const FlatLayout& result, unsigned depth) const {
  const auto map = [this](unsigned basis) { return inB(basis); };
  FlatLayout layout;
  appendSteps(layout.registers, 1, depth, n);
  appendMapped(layout.registers, result.registers, false, map);
  appendMapped(layout.threads, result.threads, true, map);
  return layout;
}

FlatLayout withLongerRuns(const FlatLayout& layout, unsigned columns, unsigned run) {
  FlatLayout changed = layout;
  const auto lanes = std::span(changed.threads).first(kLaneBits);
  for (unsigned step = 1; step < std::min(run, columns); step *= 2) {
    const auto lane = std::ranges::find(lanes, step);
    if (lane == lanes.end()) continue;
    unsigned* next = nullptr;
    for (unsigned& basis : changed.registers) {
      if (basis >= run && basis < columns && (next == nullptr || basis < *next)) next = &basis;
    }
    if (next != nullptr) std::swap(*lane, *next);
  }
  std::ranges::sort(changed.registers);
  return changed;
}

}  // namespace mlir::kiln

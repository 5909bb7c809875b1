#include "compiler/targets/cpu/place.h"

#include <map>
#include <numeric>

namespace mlir::kiln::cpu {
namespace {

unsigned unionOf(ArrayRef<unsigned> bases) {
  return std::accumulate(bases.begin(), bases.end(), 0U, std::bit_or());
}

/// What the bits of a counter, from `first` on, add to an index. It is a plain multiple of the
/// counter where it can be, as LLVM then turns addresses into induction variables.
Expr addCounter(Expr index, Value counter, ArrayRef<unsigned> bases, unsigned first) {
  std::map<int, unsigned> byDistance;
  for (const auto [i, basis] : llvm::enumerate(bases)) {
    if (basis != 0) byDistance[llvm::countr_zero(basis) - static_cast<int>(first + i)] |= 1U << i;
  }
  for (const auto& [distance, moved] : byDistance) {
    Expr part = index.emitter()(counter);
    if (moved + 1 != 1U << bases.size()) part = part & (moved << first);
    if (distance != 0) part = distance < 0 ? part >> -distance : part << distance;
    index = matchPattern(index, m_Zero()) ? part : index + part;
  }
  return index;
}

Place transformed(Place place, function_ref<unsigned(unsigned)> change) {
  for (std::vector<unsigned>* bases : {&place.lanes, &place.inner, &place.outer})
    llvm::transform(*bases, bases->begin(), change);
  place.flipped = change(place.flipped);
  return place;
}

}  // namespace

Place Place::traversing(unsigned fast, int64_t numElements, unsigned maxLaneBits) {
  Place place;
  for (const bool isFast : {true, false}) {
    for (unsigned bit = 1; bit < numElements; bit *= 2) {
      if (((fast & bit) != 0) != isFast) continue;
      (place.lanes.size() < maxLaneBits ? place.lanes
       : isFast                         ? place.inner
                                        : place.outer)
          .push_back(bit);
    }
  }
  if (place.inner.empty()) std::swap(place.inner, place.outer);
  return place;
}

unsigned Place::laneBits() const { return unionOf(lanes); }
unsigned Place::innerBits() const { return unionOf(inner); }

unsigned Place::offsetOf(unsigned lane) const {
  unsigned offset = 0;
  for (const unsigned basis : lanes) {
    if (basis != 0 && std::exchange(lane, lane / 2) % 2 != 0) offset |= basis;
  }
  return offset;
}

Expr Place::index(Emitter& emit, const Counters& counters) const {
  const Expr row = addCounter(emit.constant(emit.getI64Type(), 0), counters.outer, outer, 0);
  const Expr sum = addCounter(row, counters.inner, inner, lanes.size());
  return flipped == 0 ? sum : sum ^ flipped;
}

Place Place::mapped(const BitMap& map) const {
  return transformed(*this, [&](unsigned bits) { return combineBases(map, bits); });
}

Place Place::without(unsigned bits) const {
  return transformed(*this, [&](unsigned basis) { return basis & ~bits; });
}

Place Place::atLane(unsigned lane) const {
  Place place = without(laneBits());
  place.flipped |= offsetOf(lane);
  return place;
}

Place Place::widened(unsigned bits) const {
  Place place = *this;
  place.lanes.insert(place.lanes.end(), inner.begin(), inner.begin() + bits);
  place.inner.erase(place.inner.begin(), place.inner.begin() + bits);
  return place;
}

Expr spread(Expr x, const Place& from, const Place& to) {
  return pickLanes(x, to.numLanes(), [&](unsigned lane) {
    const unsigned offset = to.offsetOf(lane);
    unsigned source = 0;
    for (const auto [kept, basis] : llvm::reverse(llvm::zip(from.lanes, to.lanes))) {
      if (kept != 0) source = 2 * source + ((offset & basis) != 0 ? 1 : 0);
    }
    return source;
  });
}

Expr laneOffsets(Emitter& emit, const Place& place, Type integer) {
  if (place.numLanes() == 1) return emit.constant(integer, 0);
  const auto offsets = llvm::map_to_vector(llvm::seq(place.numLanes()), [&](unsigned lane) {
    return APInt(64, place.offsetOf(lane)).trunc(integer.getIntOrFloatBitWidth());
  });
  return emit.constant(
      DenseIntElementsAttr::get(VectorType::get(place.numLanes(), integer), offsets));
}

}  // namespace mlir::kiln::cpu

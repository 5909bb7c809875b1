#include "dsl/ops/scheduling.h"

#include "dsl/trace/checker.h"

namespace kiln {

void order_reductions() { Tracer::current(Location::current()).order_reductions(); }

void shift_vectors() { Tracer::current(Location::current()).shift_vectors(); }

void assume_nothing() { Tracer::current(Location::current()).assume_nothing(); }

Tiles gather_from_cluster(const Tiles& tiles) {
  const Checker check(info(Op::cluster_gather).spelling, Location::current());
  Tiles gathered;
  for (const Value& tile : tiles) {
    const ValueType type = check.number(tile);
    gathered.push_back(
        check.emit(Op::cluster_gather, {tile}, {type.dtype, {type.shape[0], largest_cluster}}));
  }
  return gathered;
}

}  // namespace kiln

#include "runtime/devices/interpreter/movement.h"
#include "dsl/trace/attributes.h"

namespace kiln::interpreter {

std::vector<std::size_t> source_lanes(const Trace& trace, const Node& node,
                                      std::span<const Tile> tiles) {
  const Shape& from = trace.types[node.operands[0]].shape;
  const Shape& to = trace.types[node.results[0]].shape;
  std::vector<std::size_t> sources(to.numel());
  for (std::size_t lane = 0; lane < sources.size() && from.rank() != 0; ++lane) {
    if (node.op == Op::exchange) {
      sources[lane] = lane ^ attribute::get<attribute::ExchangeMask>(node);
      continue;
    }
    const Shape coordinates = to.coordinates_of(lane);
    Shape index = coordinates;
    for (int dim = 0; dim < to.rank() && node.op == Op::permute; ++dim)
      index[permuted_dimension(node, dim)] = coordinates[dim];
    if (node.op == Op::gather)
      index[attribute::get<attribute::Axis>(node)] =
          static_cast<std::int64_t>(tiles[node.operands[1]].lanes[lane]);
    for (int dim = 0; dim < from.rank(); ++dim)
      sources[lane] = sources[lane] * from[dim] + index[dim] % from[dim];
  }
  return sources;
}

}  // namespace kiln::interpreter

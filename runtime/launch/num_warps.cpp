// A thread that makes one 16-byte access a tensor reaches the speed of memory, with two exceptions.
// If it moves under 32 bytes in all, too few are in flight. And if it has much to compute, its
// registers leave room for fewer threads, while its set-up competes for the same cycles. Both are
// helped by twice the elements on half the threads, unless a thread holds many bytes already.
//
// A reduction costs each warp its shuffles and barriers, however few elements it has. So a kernel
// with one gives each thread as many elements as its registers hold with ease.
#include "runtime/launch/num_warps.h"
#include "dsl/trace/attributes.h"

#include <algorithm>
#include <bit>

namespace kiln {
namespace {

/// Roughly, in instructions for the fast approximation.
int cost_of(Op op) {
  switch (op) {
    case Op::exp:
    case Op::exp2:
    case Op::sigmoid:
    case Op::sqrt:
    case Op::rsqrt: return 4;
    case Op::where:
    case Op::copysign: return 1;
    case Op::divide: return 8;
    case Op::erf:
    case Op::erfc: return 14;
    case Op::asinh:
    case Op::acosh:
    case Op::atanh:
    case Op::atan2: return 24;
    default:
      if (is_library_call(op)) return 40;
      return info(op).rule == TypeRule::real ? 10 : info(op).rule == TypeRule::own ? 0 : 1;
  }
}

/// Roughly, in the accurate function.
int branches_of(Op op) {
  if (op == Op::lgamma || op == Op::tgamma || (op >= Op::j0 && op <= Op::y1)) return 8;
  return op == Op::divide ? 1 : 0;
}

/// What a trace does for each element of its largest tile.
struct Work {
  int bytes = 0;
  int narrowest_access = 8;
  int instructions = 0;
  int branches = 0;
  int loaded_bytes = 0;
  bool loops = false;
  bool reduces = false;
  /// Sorts and scans do much for each element, which more threads share.
  bool exchanges = false;
  /// The elements of the largest result of a `dot`.
  std::int64_t product = 0;

  void add(const Trace& trace, const Region& region, std::int64_t tile) {
    for (const Node& node : region.nodes) {
      loops = loops || node.op == Op::loop || node.op == Op::while_loop;
      exchanges = exchanges || node.op == Op::exchange;
      for (const Region& nested : node.regions) add(trace, nested, tile);
      if (node.op == Op::dot)
        product = std::max(product, trace.types[node.results[0]].shape.numel());
      if (node.operands.empty()) continue;
      const bool accesses = node.op == Op::load || node.op == Op::store || node.op == Op::atomic;
      const ValueType& type = trace.types[accesses ? node.operands[0] : node.operands.back()];
      if (type.shape.numel() != tile) continue;
      // Rows that are shorter than a warp's vectors are reduced within a few lanes.
      reduces =
          reduces ||
          (node.op == Op::reduce &&
           (type.shape.rank() == 1 || type.shape[attribute::get<attribute::Axis>(node)] > 256));
      if (accesses) {
        loaded_bytes += node.op == Op::load ? type.dtype.size() : 0;
        bytes += type.dtype.size();
        narrowest_access = std::min(narrowest_access, type.dtype.size());
      } else if (type.dtype.is_float()) {
        instructions += cost_of(node.op);
        branches += branches_of(node.op);
      }
    }
  }
};

}  // namespace

int choose_num_warps(const Trace& trace) {
  // More than 16 leave too few programs on a multiprocessor, so they are only for tiles that would
  // not fit otherwise.
  const std::int64_t tile = trace.largest_tile();
  Work work;
  work.add(trace, trace.body, tile);
  // Tensor cores work in groups of four warps, and want many accumulators in each thread.
  if (work.product != 0) return work.product <= 64 * 128 ? 4 : work.product <= 128 * 256 ? 8 : 16;
  if (tile > 16 * 32 * 32) return max_num_warps;
  const auto warps_for = [&](int elements, int fewest) {
    return static_cast<int>(std::clamp<std::int64_t>(tile / elements / 32, fewest, 16));
  };
  // With fewer warps, what a thread loads would take more than about 32 registers.
  const auto least = static_cast<int>(std::clamp<std::uint64_t>(
      std::bit_floor<std::uint64_t>(tile * work.loaded_bytes / 128 / 32), 1, 16));
  if (work.reduces && !work.exchanges) {
    const int wanted = warps_for(work.loops || tile <= 1024 ? 16 : 32, 1);
    return std::max({std::min(wanted, 4), least, warps_for(64, 1)});
  }

  int elements = std::min(16 / work.narrowest_access, 8);
  const int bytes = elements * work.bytes;
  const bool computes_much = work.instructions >= 2 * work.bytes && bytes <= 64;
  // Branches keep elements from overlapping, so more of them only overflow the instruction cache.
  if (!work.loops && work.branches < 8 && (bytes < 32 || computes_much)) elements *= 2;
  // A large tile is often partly masked off, and 16 warps would then start for little work.
  return tile > 2048 && !work.exchanges
             ? std::min(warps_for(elements, 4), std::max(least, warps_for(32, 8)))
             : warps_for(elements, 4);
}

}  // namespace kiln

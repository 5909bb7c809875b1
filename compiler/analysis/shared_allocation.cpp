#include "compiler/analysis/shared_allocation.h"

namespace mlir::kiln {
namespace {

unsigned bytesOf(Operation* op) {
  // Each slot has two barriers. Each consumer warp group has a barrier and a place in the queue.
  if (auto queue = dyn_cast<QueueOp>(op)) return 2 * sizeof(uint64_t) * (queue.getCount() + 2);
  if (!isa<ShareOp, RingOp>(op)) return 0;
  auto ring = dyn_cast<RingOp>(op);
  return sharedLayoutOf(op->getResultTypes()[0]).slotBytes() * (ring ? ring.getCount() : 1);
}

/// In `block`; or null for what the producer uses, which does not wait for the block's order.
Operation* lastUserOf(Value value, Block& block, Operation* last) {
  for (Operation* user : value.getUsers()) {
    if (user->getParentOfType<ProducerOp>()) return nullptr;
    Operation* here = block.findAncestorOpInBlock(*user);
    if (last->isBeforeInBlock(here)) last = here;
    if (isa<SlotOp, TransposeSharedOp>(user)) last = lastUserOf(user->getResult(0), block, last);
    if (last == nullptr) break;
  }
  return last;
}

}  // namespace

void SharedAllocation::place(Block& block, SmallVector<Taken> taken) {
  for (Taken& outer : taken) outer.lastUser = nullptr;
  for (Operation& op : block) {
    if (const unsigned bytes = bytesOf(&op); bytes != 0) {
      const unsigned alignment = isa<QueueOp>(op) ? kVectorBytes : SharedLayout::kAlignment;
      unsigned begin = 0;
      auto* next = taken.begin();
      for (; next != taken.end() && begin + bytes > next->begin; ++next)
        begin = llvm::alignTo(next->end, alignment);
      taken.insert(next, {begin, begin + bytes, lastUserOf(op.getResult(0), block, &op)});
      offsets_[&op] = begin;
      total_ = std::max(total_, begin + bytes);
    }
    for (Region& region : op.getRegions()) {
      if (!region.empty()) place(region.front(), taken);
    }
    llvm::erase_if(taken, [&](const Taken& range) { return range.lastUser == &op; });
  }
}

}  // namespace mlir::kiln

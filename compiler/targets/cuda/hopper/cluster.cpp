#include "compiler/targets/cuda/hopper/cluster.h"

#include "compiler/targets/cuda/hopper/instructions.h"

namespace mlir::kiln::hopper {
namespace {

constexpr unsigned kBarrierBytes = 8;

/// The gathers of the exchange that starts with this one; none if it is not the first of one.
SmallVector<ClusterGatherOp> exchangeOf(ClusterGatherOp first) {
  SmallVector<ClusterGatherOp> gathers;
  if (isa_and_present<ClusterGatherOp>(first->getPrevNode())) return gathers;
  for (Operation* op = first; isa<ClusterGatherOp>(op); op = op->getNextNode())
    gathers.push_back(cast<ClusterGatherOp>(op));
  return gathers;
}

/// `st.async` writes no less than a word.
unsigned slotBytes(ClusterGatherOp gather) {
  return std::max(gather.getType().getElementTypeBitWidth() / 8, 4U);
}

unsigned inboxBytesOf(ClusterGatherOp gather) {
  return llvm::alignTo(gather.getType().getNumElements() * slotBytes(gather), kVectorBytes);
}

unsigned largestInbox(Operation* kernel) {
  unsigned largest = 0;
  kernel->walk([&](ClusterGatherOp first) {
    largest = std::max(largest, llvm::sum_of(llvm::map_range(exchangeOf(first), inboxBytesOf)));
  });
  return largest;
}

}  // namespace

unsigned Cluster::bytesFor(Operation* kernel) {
  const unsigned inbox = largestInbox(kernel);
  return inbox == 0 ? 0 : 2 * (kBarrierBytes + inbox);
}

Cluster::Cluster(Communication& program, Operation* kernel, unsigned offset)
    : program_(program), offset_(offset), inboxBytes_(largestInbox(kernel)) {
  Emitter& emit = program.emit;
  emit.module()->setAttr(kClustersAttr, emit.getUnitAttr());
  const Expr id = program.values.threadId();
  count_ = LLVM::AllocaOp::create(emit, LLVM::LLVMPointerType::get(emit.getContext()), id.getType(),
                                  id.constant(1));
  LLVM::StoreOp::create(emit, id.constant(0), count_);
  initialiseBarrier(program.thread.sharedAddress(id * kBarrierBytes + offset), 1, id < 2);
  arriveInCluster(emit);
  program.thread.endSetUp();
}

void Cluster::lower(ClusterGatherOp first) {
  const SmallVector<ClusterGatherOp> gathers = exchangeOf(first);
  if (gathers.empty()) return;
  Emitter& emit = program_.emit;
  const Expr count = emit.make<LLVM::LoadOp>(emit.getI32Type(), count_);
  LLVM::StoreOp::create(emit, count + 1, count_);
  emit.choose(
      equal(count, 0),
      [&] {
        awaitCluster(emit);
        return SmallVector<Value>();
      },
      [&] {
        program_.thread.barrier();
        return SmallVector<Value>();
      });

  const Expr turn = count & 1;
  const Expr barrier = program_.thread.sharedAddress(turn * kBarrierBytes + offset_);
  SmallVector<Expr> inboxes{turn * inboxBytes_ + (offset_ + 2 * kBarrierBytes)};
  unsigned bytesOfEach = 0;
  for (ClusterGatherOp gather : gathers) {
    send(gather, inboxes.back(), barrier);
    inboxes.push_back(inboxes.back() + inboxBytesOf(gather));
    bytesOfEach += gather.getType().getDimSize(0) * slotBytes(gather);
  }
  emit.when(equal(program_.values.threadId(), 0),
            [&] { arriveExpecting(barrier, program_.thread.numPrograms(1) * bytesOfEach); });
  awaitPhase(barrier, count >> 1 & 1);
  for (const auto [gather, inbox] : llvm::zip(gathers, inboxes)) receive(gather, inbox);
}

/// The threads that hold the same element share out the programs that it goes to.
void Cluster::send(ClusterGatherOp gather, Expr inbox, Expr barrier) const {
  Thread& thread = program_.thread;
  const FlatLayout layout = flatLayoutOf(gather.getSource().getType(), gather);
  SmallVector<unsigned> numbering;
  unsigned copies = 1;
  for (const unsigned basis : layout.threads)
    numbering.push_back(basis == 0 ? std::exchange(copies, 2 * copies) : 0);
  const auto capacity = static_cast<unsigned>(gather.getType().getDimSize(1));
  const unsigned bytes = slotBytes(gather);
  const Expr threadRow = program_.values.ofThread(layout.threads);
  const Registers elements = program_.registersOf(gather.getSource());
  for (unsigned first = 0; first < capacity; first += copies) {
    const Expr receiver = program_.values.ofThread(numbering) + first;
    program_.emit.when(receiver < thread.numPrograms(1), [&] {
      for (const auto [reg, element] : llvm::enumerate(elements)) {
        const Expr slot = (threadRow + layout.indexOf(reg)) * capacity + thread.programId(1);
        storeInCluster(receiver, thread.sharedAddress(inbox + slot * bytes),
                       element.bits().resize(8 * bytes), barrier);
      }
    });
  }
}

void Cluster::receive(ClusterGatherOp gather, Expr inbox) const {
  const FlatLayout layout = flatLayoutOf(gather.getType(), gather);
  const Type type = program_.values.scalarType(gather.getType());
  const Type slot = program_.emit.getIntegerType(8 * slotBytes(gather));
  const Expr threadIndex = program_.values.ofThread(layout.threads);
  for (unsigned reg = 0; reg < layout.numRegisters(); ++reg) {
    const Expr bits = program_.read(program_.at(inbox), threadIndex + layout.indexOf(reg), slot)[0];
    program_.values.set(gather, reg, bits.resize(type.getIntOrFloatBitWidth()).bitcast(type));
  }
}

}  // namespace mlir::kiln::hopper

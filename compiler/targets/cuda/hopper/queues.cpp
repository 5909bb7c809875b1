#include "compiler/targets/cuda/hopper/queues.h"

#include "compiler/targets/cuda/hopper/instructions.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln {
namespace {

constexpr unsigned kRegistersOfProducer = 40;
/// Two programs fit a multiprocessor if each has no more shared memory than this.
constexpr unsigned kHalfOfSharedBytes = 113 << 10;

dsl::TensorMap::Term termOf(Value value) {
  if (const auto argument = dyn_cast<BlockArgument>(value))
    return {static_cast<int>(argument.getArgNumber())};
  APInt constant;
  matchPattern(value, m_ConstantInt(&constant));
  return {.constant = constant.getSExtValue()};
}

/// Whether anything but `wgmma` reads the matrices that come from this value.
bool isReadByThreads(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation* user) {
    if (isa<TakeOp, SlotOp, TransposeSharedOp>(user)) return isReadByThreads(user->getResult(0));
    auto dot = dyn_cast<DotOp>(user);
    return dot ? dot.getUnit() != DotUnit::wgmma : isa<ReadSharedOp>(user);
  });
}

}  // namespace

// Warps take registers in fours. So beside large accumulators, even one more warp leaves too few;
// the producer is then four warps, which hand theirs over.
Roles::Roles(func::FuncOp kernel, unsigned sharedBytes)
    : consumerWarps(numWarpsOf(kernel) * (kernel->getParentOp()->hasAttr(kPingPongAttr) ? 2 : 1)) {
  if (kernel.getOps<ProducerOp>().empty()) return;
  unsigned accumulatorRegisters = 0;
  bool isWide = false;  // The widest wgmma needs more registers than two programs leave.
  kernel.walk([&](DotOp dot) {
    accumulatorRegisters += numRegistersOf(dot.getType());
    isWide |= shapeOf(dot.getType())[1] >= kMaxWgmmaColumns;
  });
  const unsigned programs =
      consumerWarps == kWarpsPerGroup && sharedBytes <= kHalfOfSharedBytes && !isWide ? 2 : 1;
  producerWarps = 1;
  if (accumulatorRegisters <= 64 || consumerWarps * programs < 2 * kWarpsPerGroup ||
      kernel->getParentOp()->hasAttr(kMaxRegistersAttr))
    return;
  producerWarps = kWarpsPerGroup;
  const unsigned allWarps = consumerWarps + producerWarps;
  registersAtEntry =
      llvm::alignDown(kRegistersPerMultiprocessor / (programs * allWarps * kWarpSize), 8);
  registersOfConsumers = llvm::alignDown(
      (registersAtEntry * allWarps - kRegistersOfProducer * producerWarps) / consumerWarps, 8);
}

std::vector<dsl::TensorMap> tensorMapsOf(func::FuncOp kernel) {
  std::vector<dsl::TensorMap> maps;
  for (TensorMapOp op : kernel.getOps<TensorMapOp>()) {
    dsl::TensorMap& map = maps.emplace_back();
    map.base_argument = termOf(op.getBase()).argument;
    map.element_bytes = static_cast<int>(pointeeBytes(op.getBase().getType()));
    llvm::append_range(map.extents, llvm::map_range(op.getExtents(), termOf));
    llvm::append_range(map.strides, llvm::map_range(op.getStrides(), termOf));
    map.box = op.getBox().vec();
  }
  return maps;
}

void Queues::declare(func::FuncOp kernel, const SharedAllocation& allocation) {
  if (kernel.getOps<ProducerOp>().empty()) return;
  Emitter& emit = program_.emit;
  const Expr threadId = program_.thread.threadId();
  const Type generic = LLVM::LLVMPointerType::get(emit.getContext());
  for (unsigned next = kernel.getNumArguments();
       const TensorMapOp op : kernel.getOps<TensorMapOp>()) {
    const Expr map = program_.thread.argument(next++, generic);
    program_.values.set(op->getResult(0), 0, map);
    hopper::prefetchMap(map, equal(threadId, kWarpSize));
  }
  for (QueueOp op : kernel.getOps<QueueOp>()) {
    const Queue queue{allocation.offsetOf(op), op.getCount(), startPosition(), startPosition(),
                      variable()};
    queues_.try_emplace(op, queue);
    const Expr hasSlot = threadId < queue.count;
    hopper::initialiseBarrier(fullBarrier(queue, threadId), 1, hasSlot);
    hopper::initialiseBarrier(emptyBarrier(queue, threadId), numWarpsOf(kernel), hasSlot);
    if (kernel->getParentOp()->hasAttr(kPingPongAttr))
      hopper::initialiseBarrier(turnBarrier(queue, threadId), kWarpsPerGroup, threadId < 2);
  }
  hopper::publishBarriers(emit);
  program_.thread.endSetUp();
}

void Queues::split(const Roles& roles, function_ref<void()> producer) {
  Emitter& emit = program_.emit;
  const Expr warp = program_.thread.warpId();
  const unsigned numWarps = roles.consumerWarps;
  auto branch = scf::IfOp::create(emit, warp < numWarps, /*withElseRegion=*/true);
  emit.setInsertionPoint(branch.elseYield());
  if (roles.registersAtEntry != 0) hopper::setRegisters(emit, kRegistersOfProducer, false);
  emit.when(equal(warp, numWarps), [&] {
    emit.when(hopper::elect(emit), [&] {
      // A kernel's start orders both proxies after the kernel before it, but PDL's wait names none.
      hopper::fenceGlobal(emit);
      producer();
    });
  });
  emit.setInsertionPoint(branch.thenYield());
  if (roles.registersAtEntry != 0) hopper::setRegisters(emit, roles.registersOfConsumers, true);
}

Expr Queues::reserve(ReserveOp op) {
  const Queue& queue = queues_.at(op.getQueue());
  const auto [slot, parity] = advance(queue, queue.next);
  // The phase before a barrier's first counts as ended, so at first every slot is free.
  hopper::awaitPhase(emptyBarrier(queue, slot), parity ^ 1);
  hopper::arriveExpecting(fullBarrier(queue, slot), slot.constant(op.getBytes()));
  return slot;
}

void Queues::copy(CopyBlockOp op) {
  Emitter& emit = program_.emit;
  ThreadValues& values = program_.values;
  auto map = op.getMap().getDefiningOp<TensorMapOp>();
  // A coordinate that does not fit an i32 is outside the tensor, and so is any in an empty one,
  // which the launch has to describe as having one element.
  constexpr int64_t kFar = dsl::TensorMap::extent_limit;
  Registers coordinates;
  for (const auto [offset, extent] : llvm::zip(op.getOffsets(), map.getExtents())) {
    const Expr wide = values.get(offset, 0);
    const Expr isNear = (wide + kFar < 2 * kFar) & (values.get(extent, 0) > 0);
    coordinates.push_back(select(isNear, wide.resize(32), kFar));
  }

  const SharedLayout layout = sharedLayoutOf(op.getSlot().getType());
  const Expr barrier = fullBarrier(queues_.at(op.getQueue()), values.get(op.getIndex(), 0));
  Expr to = program_.thread.sharedAddress(values.get(op.getSlot(), 0));
  for (unsigned inLine = 0; inLine < layout.lineLength(); inLine += map.getBox()[0]) {
    for (unsigned line = 0; line < layout.numLines(); line += map.getBox()[1]) {
      Registers corner = coordinates;
      corner[0] = corner[0] + inLine;
      corner[1] = corner[1] + line;
      hopper::copyBox(to, values.get(map, 0), corner, barrier);
      to = to + emit.constant(to.getType(), map.getBox()[1] * layout.panelWidthBytes());
    }
  }
}

Expr Queues::take(TakeOp op) {
  const Queue& queue = queues_.at(op.getQueue());
  const auto [slot, parity] = advance(queue, queue.next);
  hopper::awaitPhase(fullBarrier(queue, slot), parity);
  return slot;
}

void Queues::release(ReleaseOp op) {
  const Queue& queue = queues_.at(op.getQueue());
  const Expr condition = program_.values.get(op.getCondition(), 0);
  // Without the fence, TMA can refill the slot before an `ld.shared` or `ldmatrix` has read it. A
  // `wgmma` that reads it has been waited for already.
  if (isReadByThreads(op.getQueue())) hopper::fenceShared(program_.emit);
  hopper::arriveAsWarp(emptyBarrier(queue, advance(queue, queue.released, condition)[0]), condition,
                       program_.values.threadId());
}

void Queues::awaitTurn(AwaitTurnOp op) {
  const Queue& queue = queues_.at(op.getQueue());
  const Expr group = program_.thread.consumerGroup();
  const Expr waits = program_.values.get(op.getCondition(), 0);
  program_.emit.when(waits, [&] {
    const Expr parity = program_.emit.make<LLVM::LoadOp>(group.getType(), queue.turnParity);
    hopper::awaitPhase(turnBarrier(queue, group), parity);
    LLVM::StoreOp::create(program_.emit, parity ^ 1, queue.turnParity);
    const Registers place =
        program_.read(mailbox(queue, group), group.constant(0), group.getType(), 2);
    for (const Position& position : {queue.next, queue.released}) {
      LLVM::StoreOp::create(program_.emit, place[0], position.slot);
      LLVM::StoreOp::create(program_.emit, place[1], position.parity);
    }
  });
}

void Queues::passTurn(PassTurnOp op) {
  const Queue& queue = queues_.at(op.getQueue());
  const Expr other = program_.thread.consumerGroup() ^ 1;
  const Expr passes = program_.values.get(op.getCondition(), 0);
  // The arrival releases the mailbox, which is written again only once the turn has come back.
  program_.emit.when(passes & program_.values.hasNoneOf(~0U), [&] {
    program_.write(mailbox(queue, other), other.constant(0), read(queue.next));
  });
  hopper::arriveAsWarp(turnBarrier(queue, other), passes, program_.values.threadId());
}

Expr Queues::mailbox(const Queue& queue, Expr group) const {
  return program_.at((group + 2 * queue.count + 2) * sizeof(uint64_t) + queue.offset);
}

Pair Queues::read(const Position& position) const {
  Emitter& emit = program_.emit;
  return {emit.make<LLVM::LoadOp>(emit.getI32Type(), position.slot),
          emit.make<LLVM::LoadOp>(emit.getI32Type(), position.parity)};
}

Value Queues::variable() const {
  Emitter& emit = program_.emit;
  const Type i32 = emit.getI32Type();
  const Value address = LLVM::AllocaOp::create(emit, LLVM::LLVMPointerType::get(emit.getContext()),
                                               i32, emit.constant(i32, 1));
  LLVM::StoreOp::create(emit, emit.constant(i32, 0), address);
  return address;
}

Pair Queues::advance(const Queue& queue, const Position& position, Value condition) const {
  Emitter& emit = program_.emit;
  const auto [slot, parity] = read(position);
  const Expr next = condition ? slot + emit(condition).resize(32) : slot + 1;
  const Expr wraps = equal(next, queue.count);
  LLVM::StoreOp::create(emit, select(wraps, 0, next), position.slot);
  LLVM::StoreOp::create(emit, parity ^ wraps.resize(32), position.parity);
  return {slot, parity};
}

Expr Queues::fullBarrier(const Queue& queue, Expr slot) const {
  return program_.thread.sharedAddress(slot * sizeof(uint64_t) + queue.offset);
}

Expr Queues::emptyBarrier(const Queue& queue, Expr slot) const {
  return fullBarrier(queue, slot + queue.count);
}

Expr Queues::turnBarrier(const Queue& queue, Expr group) const {
  return fullBarrier(queue, group + 2 * queue.count);
}

}  // namespace mlir::kiln

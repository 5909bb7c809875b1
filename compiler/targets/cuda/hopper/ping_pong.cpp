// While a program is in a tile's epilogue, its tensor cores idle. If the tiles are independent, two
// consumer warp groups take every other one, and take turns at the producer's queue (ping-pong):
//
//   group 0:  products 0 | epilogue 0 | products 2 | epilogue 2
//   group 1:             | products 1 | epilogue 1 | products 3
//
// Two programs on one multiprocessor would overlap too, but each would have only half of the ring.
#include "compiler/passes/pipelining.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln {
namespace {

/// The kernel's one `take`, if its loop is directly in one that two warp groups can share out.
TakeOp takeToShare(func::FuncOp kernel) {
  SmallVector<TakeOp> takes;
  // An atomic's order covers the whole program, but a warp group's barriers cover only that group.
  bool needsWholeProgram = false;
  kernel.walk([&](Operation* op) {
    if (auto take = dyn_cast<TakeOp>(op)) takes.push_back(take);
    needsWholeProgram = needsWholeProgram || isa<ShareOp, CopyAsyncOp>(op) || ordersOthers(op);
  });
  if (takes.size() != 1 || needsWholeProgram || numWarpsOf(kernel) != kWarpsPerGroup)
    return nullptr;
  auto tiles = dyn_cast<scf::ForOp>(takes[0]->getParentOp()->getParentOp());
  if (!tiles || !tiles->hasAttr(kIndependentAttr) || tiles->getParentOp() != kernel ||
      tiles.getNumResults() != 0 || !matchPattern(tiles.getLowerBound(), m_Zero()) ||
      !matchPattern(tiles.getStep(), m_One()))
    return nullptr;
  // Both warp groups run all that is outside the loop.
  const bool mayRepeat = llvm::all_of(kernel.front(), [&](Operation& op) {
    return &op == tiles || isMemoryEffectFree(&op) ||
           isa<TensorMapOp, RingOp, QueueOp, ProducerOp>(op);
  });
  return mayRepeat ? takes[0] : nullptr;
}

}  // namespace

void schedulePingPong(func::FuncOp kernel) {
  TakeOp take = takeToShare(kernel);
  if (!take) return;
  Operation* products = take->getParentOp();
  auto tiles = cast<scf::ForOp>(products->getParentOp());
  ImplicitLocOpBuilder builder(tiles.getLoc(), tiles);
  kernel->getParentOp()->setAttr(kPingPongAttr, builder.getUnitAttr());
  const Value zero = tiles.getLowerBound();
  const Value one = tiles.getStep();
  tiles.setLowerBound(ConsumerGroupOp::create(builder));
  tiles.setStep(arith::ConstantIntOp::create(builder, 2, 64));

  const auto less = [&](Value a, Value b) -> Value {
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, a, b);
  };
  const Value tile = tiles.getInductionVar();
  builder.setInsertionPoint(products);
  AwaitTurnOp::create(builder, take.getQueue(), less(zero, tile));
  builder.setInsertionPointAfter(products);
  PassTurnOp::create(builder, take.getQueue(),
                     less(arith::AddIOp::create(builder, tile, one), tiles.getUpperBound()));
}

}  // namespace mlir::kiln

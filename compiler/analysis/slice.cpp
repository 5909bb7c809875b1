#include "compiler/analysis/slice.h"

namespace mlir::kiln {

void Slice::need(ValueRange values) {
  SmallVector<Value> pending(values);
  while (!pending.empty() && possible_) visit(pending.pop_back_val(), pending);
}

void Slice::reach(Operation* op) {
  SmallVector<Value> pending;
  enter(op->getParentOp(), pending);
  need(pending);
}

void Slice::include(Operation* op) {
  operations_.insert(op);
  assume(op);
  reach(op);
  need(op->getOperands());
}

/// Adds an operation with what decides whether, and how often, its regions run.
void Slice::enter(Operation* op, SmallVectorImpl<Value>& pending) {
  for (; op != root_ && operations_.insert(op).second; op = op->getParentOp()) {
    possible_ = possible_ && mayRepeat_(op);
    auto loop = dyn_cast<scf::ForOp>(op);
    llvm::append_range(pending, op->getOperands().drop_back(loop ? loop.getNumResults() : 0));
  }
}

void Slice::visit(Value value, SmallVectorImpl<Value>& pending) {
  const auto argument = dyn_cast<BlockArgument>(value);
  Operation* op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  if (!root_->isAncestor(op) || !values_.insert(value).second) return;
  enter(op, pending);
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && value != loop.getInductionVar()) {
    const unsigned number =
        argument ? argument.getArgNumber() - 1 : cast<OpResult>(value).getResultNumber();
    pending.append({loop.getInitArgs()[number], loop.getRegionIterArg(number),
                    loop.getYieldedValues()[number]});
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    const unsigned number = cast<OpResult>(value).getResultNumber();
    pending.append({branch.thenYield().getOperand(number), branch.elseYield().getOperand(number)});
  }
}

SmallVector<Value> Slice::select(ValueRange keys, ValueRange values,
                                 const IRMapping& mapping) const {
  SmallVector<Value> selected;
  for (const auto [key, value] : llvm::zip(keys, values)) {
    if (contains(key)) selected.push_back(mapping.lookupOrDefault(value));
  }
  return selected;
}

void Slice::mapSelected(ValueRange keys, ValueRange copies, IRMapping& mapping) const {
  mapping.map(select(keys, keys, {}), copies);
}

void Slice::copy(Block& block, OpBuilder& builder, IRMapping& mapping) const {
  for (Operation& op : block) {
    if (!operations_.contains(&op)) continue;
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      copy(loop, builder, mapping);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      copy(branch, builder, mapping);
    } else {
      builder.clone(op, mapping);
    }
  }
}

void Slice::copy(scf::ForOp loop, OpBuilder& builder, IRMapping& mapping) const {
  const ValueRange carried = loop.getRegionIterArgs();
  const auto body = [&](OpBuilder& inner, Location at, Value iteration, ValueRange arguments) {
    mapping.map(loop.getInductionVar(), iteration);
    mapSelected(carried, arguments, mapping);
    copy(*loop.getBody(), inner, mapping);
    scf::YieldOp::create(inner, at, select(carried, loop.getYieldedValues(), mapping));
  };
  auto copied = scf::ForOp::create(
      builder, loop.getLoc(), mapping.lookupOrDefault(loop.getLowerBound()),
      mapping.lookupOrDefault(loop.getUpperBound()), mapping.lookupOrDefault(loop.getStep()),
      select(carried, loop.getInitArgs(), mapping), body, loop.getUnsignedCmp());
  mapping.map(select(carried, loop.getResults(), {}), copied.getResults());
}

void Slice::copy(scf::IfOp branch, OpBuilder& builder, IRMapping& mapping) const {
  const auto side = [&](Block* block) {
    return [&, block](OpBuilder& inner, Location at) {
      if (block != nullptr) copy(*block, inner, mapping);
      const ValueRange yielded = block != nullptr ? block->back().getOperands() : ValueRange();
      scf::YieldOp::create(inner, at, select(branch.getResults(), yielded, mapping));
    };
  };
  auto copied =
      scf::IfOp::create(builder, branch.getLoc(), mapping.lookupOrDefault(branch.getCondition()),
                        side(branch.thenBlock()), side(branch.elseBlock()));
  mapSelected(branch.getResults(), copied.getResults(), mapping);
}

}  // namespace mlir::kiln

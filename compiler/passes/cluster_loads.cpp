#include "compiler/passes/passes.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNCLUSTERLOADS
#include "compiler/passes/passes.h.inc"

namespace {

/// Loads that stand together, and the pure operations since the last of them.
class Cluster {
 public:
  explicit Cluster(unsigned numThreads) : numThreads_(numThreads) {}

  void visit(Operation* op) {
    if (auto load = dyn_cast<LoadOp>(op)) {
      add(load);
    } else if (!isPure(op) || op->getNumRegions() != 0) {
      close();
    } else if (last_ != nullptr) {
      const size_t position = positions_.size();
      positions_[op] = position;
      if (usesLoadedValue(op)) loaded_.insert(op);
    }
  }

 private:
  void close() {
    last_ = nullptr;
    bytes_ = 0;
    positions_.clear();
    loaded_.clear();
  }

  bool usesLoadedValue(Operation* op) const {
    return llvm::any_of(op->getOperands(),
                        [&](Value operand) { return loaded_.contains(operand.getDefiningOp()); });
  }

  void add(LoadOp load) {
    const Type pointers = load.getPointers().getType();
    const int64_t bytes =
        std::max<int64_t>(ShapedType::getNumElements(shapeOf(pointers)) / numThreads_, 1) *
        pointeeBytes(pointers);
    // Loaded values wait in registers, and may take half of those that a thread can have.
    const int64_t budget = std::min(256U, 65536 / numThreads_) * 4 / 2;
    if (usesLoadedValue(load) || bytes_ + bytes > budget) close();
    if (last_ != nullptr) hoist(load);
    last_ = load;
    bytes_ += bytes;
    loaded_.insert(load);
  }

  /// Moves the load, and the operations that it needs, to the end of the cluster.
  void hoist(LoadOp load) {
    SmallVector<Operation*> needed{load};
    for (size_t i = 0; i < needed.size(); ++i) {
      for (const Value operand : needed[i]->getOperands()) {
        Operation* source = operand.getDefiningOp();
        if (positions_.contains(source) && hoisted_.insert(source).second) needed.push_back(source);
      }
    }
    std::sort(needed.begin() + 1, needed.end(),
              [&](Operation* a, Operation* b) { return positions_[a] > positions_[b]; });
    for (Operation* op : needed) op->moveAfter(last_);
  }

  unsigned numThreads_;
  Operation* last_ = nullptr;
  int64_t bytes_ = 0;
  DenseMap<Operation*, size_t> positions_;
  DenseSet<Operation*> hoisted_;
  /// The cluster's loads and all that depends on them.
  DenseSet<Operation*> loaded_;
};

struct ClusterLoads : impl::KilnClusterLoadsBase<ClusterLoads> {
  void runOnOperation() override {
    const unsigned numThreads = numWarpsOf(getOperation()) * kWarpSize;
    getOperation().walk([&](Block* block) {
      Cluster cluster(numThreads);
      for (Operation& op : llvm::make_early_inc_range(*block)) cluster.visit(&op);
    });
  }
};

}  // namespace
}  // namespace mlir::kiln

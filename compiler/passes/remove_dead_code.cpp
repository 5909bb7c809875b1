#include "compiler/passes/passes.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNREMOVEDEADCODE
#include "compiler/passes/passes.h.inc"

namespace {

struct RemoveDeadCode : impl::KilnRemoveDeadCodeBase<RemoveDeadCode> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    // It fails only if nothing is dead.
    (void)runRegionDCE(rewriter, getOperation()->getRegions());
  }
};

}  // namespace
}  // namespace mlir::kiln

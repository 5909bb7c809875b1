#include "compiler/analysis/axis_analysis.h"
#include "compiler/passes/passes.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNPRINTAXES
#include "compiler/passes/passes.h.inc"

namespace {

struct PrintAxes : impl::KilnPrintAxesBase<PrintAxes> {
  void runOnOperation() override {
    const AxisAnalysis& axes = getAnalysis<AxisAnalysis>();
    getOperation().walk([&](Operation* op) {
      if (op->getNumResults() != 1) return;
      std::string text;
      llvm::raw_string_ostream out(text);
      axes.infoOf(op->getResult(0)).print(out);
      op->setAttr("kiln.axes", StringAttr::get(&getContext(), text));
    });
  }
};

}  // namespace
}  // namespace mlir::kiln

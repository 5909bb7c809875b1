#include "compiler/report.h"

#include <set>

#include "compiler/lowering/integers.h"
#include "compiler/lowering/vector_access.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::kiln {
namespace {

/// Whether anything that the value is computed from passes the test.
bool dependsOn(Value value, function_ref<bool(Value)> test) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (test(sources[i])) return true;
    if (Operation* op = sources[i].getDefiningOp()) sources.insert_range(op->getOperands());
  }
  return false;
}

bool isLoaded(Value value) { return isa_and_present<LoadOp, AtomicOp>(value.getDefiningOp()); }

bool isCarried(Value value) {
  if (Operation* op = value.getDefiningOp()) return op->getNumRegions() != 0;
  const auto argument = cast<BlockArgument>(value);
  return !isa<func::FuncOp>(argument.getOwner()->getParentOp()) && argument.getArgNumber() != 0;
}

std::string whyScattered(Value pointers) {
  return dependsOn(pointers, isLoaded) ? "its addresses depend on a load"
                                       : "its lanes are not known to be neighbours in memory";
}

class Report {
 public:
  Report(func::FuncOp kernel, const dsl::Assumptions& assumptions)
      : axes_(kernel), assumptions_(assumptions) {}

  /// Empty if there is nothing to say.
  std::string describe(Operation* op) const {
    if (isa<LoadOp, StoreOp>(op)) return describeAccess(op);
    if (op->getNumResults() != 1) return "";
    const Type element = getElementTypeOrSelf(op->getResult(0));
    if (element.isInteger(64)) return describeIndex(op);
    return element.isF32() ? describeMaths(op) : "";
  }

 private:
  std::string describeAccess(Operation* op) const {
    const Value pointers = accessedPointers(op);
    if (shapeOf(pointers.getType()).empty()) return "";
    const std::string subject = isa<LoadOp>(op) ? "this load" : "this store";
    if (!cast<RankedTensorType>(pointers.getType()).getEncoding()) {
      const int64_t run = axes_.axisOf(pointers, axes_.fastDim(pointers)).contiguity;
      return run > 1
                 ? llvm::formatv("{0} is contiguous in runs of {1} elements", subject, run).str()
                 : subject + " uses single elements, because " + whyScattered(pointers);
    }
    const VectorPlan plan(op, axes_);
    if (plan.isBroadcast)
      return llvm::formatv("{0} reads one element for {1} lanes", subject, plan.width);
    if (plan.width > 1) {
      return llvm::formatv("{0} uses {1}-byte vectors{2}", subject, plan.vectorBytes(),
                           plan.checksAlignment ? ", if they turn out to be aligned" : "");
    }
    return subject + " uses single elements, because " + whyNoVector(pointers, plan);
  }

  std::string whyNoVector(Value pointers, const VectorPlan& plan) const {
    if (plan.numElements == 1)
      return "each thread has only one element; use fewer warps or a larger tile";
    if (axes_.axisOf(pointers, plan.dim).contiguity == 1) return whyScattered(pointers);
    if (axes_.vectorWidth(pointers, plan.dim) > 1)
      return "other accesses of this tile have chosen another layout";
    if (!assumptions_.aligned_pointers) return "this variant is for pointers that are not aligned";
    return "a term of its address is not known to be a whole number of vectors";
  }

  std::string describeIndex(Operation* op) const {
    const bool divides = isa<DivideOp, arith::DivSIOp, arith::RemSIOp>(op);
    const auto isConstant = [&](Value value) { return axes_.infoOf(value).constant.has_value(); };
    if (!divides && (!isa<arith::MulIOp>(op) || shapeOf(op->getResultTypes()[0]).empty() ||
                     llvm::any_of(op->getOperands(), isConstant)))
      return "";
    std::string text = divides ? "this division is " : "this product is ";
    if (auto division = dyn_cast<DivideOp>(op); divides && (!division || division.getFactor()))
      text += "a multiplication, ";
    if (worksIn32Bits(op, axes_)) return text + "in 32 bits";
    text += "in 64 bits, because ";
    if (dependsOn(op->getResult(0), isLoaded)) return text + "it depends on a load";
    if (dependsOn(op->getResult(0), isCarried)) return text + "it depends on a Var or a reduction";
    return text + (assumptions_.narrow ? "its range is not known at launch"
                                       : "this variant serves all sizes");
  }

  static std::string describeMaths(Operation* op) {
    if (!hasApproximation(op)) return "";
    const StringRef name = isa<arith::DivFOp>(op) ? "division" : op->getName().stripDialect();
    return ("this " + name + " is " +
            (isFast(op) ? "a fast approximation"
             : op->hasAttr(kExactAttr)
                 ? "accurate, because of FastMath(false)"
                 : "accurate, because an approximation could show in the results"))
        .str();
  }

  AxisAnalysis axes_;
  const dsl::Assumptions& assumptions_;
};

}  // namespace

std::string report(func::FuncOp kernel, const dsl::Assumptions& assumptions) {
  const Report report(kernel, assumptions);
  // An unrolled loop says the same of one line many times.
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> lines;
  kernel.walk([&](Operation* op) {
    const std::string text = report.describe(op);
    const auto at = op->getLoc()->findInstanceOf<FileLineColLoc>();
    if (!text.empty() && at)
      lines.insert(
          llvm::formatv("{0}:{1}: {2}\n", at.getFilename().getValue(), at.getLine(), text));
  });
  return llvm::join(lines, "");
}

}  // namespace mlir::kiln

#ifndef KILN_PASSES_TD
#define KILN_PASSES_TD

include "mlir/Pass/PassBase.td"

def KilnRelaxPrecision : Pass<"kiln-relax-precision", "func::FuncOp"> {
  let summary = "Use fast approximations for values that are only stored in 16 bits or fewer";
}

def KilnFuseMultiplyAdd : Pass<"kiln-fuse-multiply-add", "func::FuncOp"> {
  let summary = "Turn a product that is only added or subtracted into an fma";
  let description = [{
    Nothing later fuses. Deciding here, on whole tiles, gives every element the same rounding
    whatever its position, the layout or the target.
  }];
  let dependentDialects = ["math::MathDialect"];
}

def KilnRemoveDeadCode : Pass<"kiln-remove-dead-code", "func::FuncOp"> {
  let summary = "Removes unused tiles, whose changes of layout would cost barriers";
}

def KilnClusterLoads : Pass<"kiln-cluster-loads", "func::FuncOp"> {
  let summary = "Move independent loads ahead of the first use of any of them";
  let description = [{
    A thread then waits for memory once rather than once a load. No load passes a store.
  }];
}

def KilnPlanDots : Pass<"kiln-plan-dots", "func::FuncOp"> {
  let summary = "Choose each dot's instructions and layout, and share its operands";
}

def KilnPipelineLoads : Pass<"kiln-pipeline-loads", "func::FuncOp"> {
  let summary = "Have a loop's loads run ahead, into rings in shared memory";
  let description = [{
    It takes the loads that feed a dot, and with `kiln.num_stages` the others too, in loops that
    write no memory.
  }];
  let dependentDialects = ["arith::ArithDialect", "scf::SCFDialect"];
}

def KilnAssignLayouts : Pass<"kiln-assign-layouts", "func::FuncOp"> {
  let summary = "Give every tile a layout";
  let description = [{
    Tiles that elementwise operations or a loop connect share one layout, which their loads and
    stores choose, and which spreads across changes of shape. Where two layouts meet, the tile is
    converted. Index arithmetic connects nothing: it is copied for each layout that uses it.
  }];
}

def KilnInsertBarriers : Pass<"kiln-insert-barriers", "func::FuncOp"> {
  let summary = "Keep a program's memory accesses in order across its threads";
  let description = [{
    A barrier goes between two accesses, one a write, unless each address stays with one thread.
    Any two pointer arguments are taken to be either identical or disjoint.
  }];
}

def KilnDistribute : Pass<"kiln-distribute", "ModuleOp"> {
  let summary = "Rewrite a program on tiles as the scalar code of one of its threads";
  let dependentDialects = [
    "arith::ArithDialect", "math::MathDialect", "scf::SCFDialect", "LLVM::LLVMDialect"
  ];
}

def KilnLowerMaths : Pass<"kiln-lower-maths", "ModuleOp"> {
  let summary = "Replace maths functions by library calls or by their fast approximations";
  let dependentDialects = [
    "arith::ArithDialect", "math::MathDialect", "scf::SCFDialect", "LLVM::LLVMDialect"
  ];
}

def KilnPrepareForCpu : Pass<"kiln-prepare-for-cpu", "func::FuncOp"> {
  let summary = "Rewrite what the CPU's lowering has no loop of its own for";
  let description = [{
    It drops hints and PTX, widens the operands of a dot, and splits a reduction into steps where
    its order or its accuracy calls for a tree.
  }];
}

def KilnVectorise : Pass<"kiln-vectorise", "ModuleOp"> {
  let summary = "Rewrite a program on tiles as one thread's loops over vectors";
  let options = [Option<"fuses", "fuse-multiply-add", "bool", "true",
                        "Fuse a product into the reduction that sums it">];
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "math::MathDialect", "scf::SCFDialect",
    "vector::VectorDialect", "LLVM::LLVMDialect"
  ];
}

def KilnLowerVectors : Pass<"kiln-lower-vectors", "ModuleOp"> {
  let summary = "Lower vectors to LLVM's, and a failed assertion to a return";
}

def KilnPrintAxes : Pass<"kiln-print-axes", "func::FuncOp"> {
  let summary = "Record the axis analysis of each result in an attribute, for inspection";
}

#endif

#pragma once

#include "compiler/dialect/expr.h"
#include "compiler/interface.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::kiln {

/// The request's trace as a module with one function.
OwningOpRef<ModuleOp> importTrace(MLIRContext& context, const dsl::CompileRequest& request);

/// The name of a kernel's function.
std::string symbolOf(const dsl::Trace& trace);

/// MLIR's integers have no sign, so an operation on them needs the dtype as well.
Type elementTypeOf(Builder& builder, dsl::DType dtype);

/// Builds Kiln's `cast`.
Expr importCast(Expr x, dsl::DType from, dsl::DType to);

/// Builds an operation that has a `TypeRule`, on operands of `dtype`. An integer division may have
/// two more, its divisor's `Multiplier`.
Expr importElementwise(const dsl::Node& node, ArrayRef<Expr> operands, dsl::DType dtype);

}  // namespace mlir::kiln

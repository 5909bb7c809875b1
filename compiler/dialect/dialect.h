#pragma once

#include "compiler/layout/flat_layout.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::kiln {

inline constexpr StringLiteral kTargetAttr = "kiln.target";
inline constexpr StringLiteral kNumWarpsAttr = "kiln.num_warps";
inline constexpr StringLiteral kMaxRegistersAttr = "kiln.max_registers";
inline constexpr StringLiteral kDivisibilityAttr = "kiln.divisibility";

/// The lowering sets it if threads wait for each other on a target that has to know.
inline constexpr StringLiteral kSynchronisesAttr = "kiln.synchronises";

/// The widest access that a thread makes.
inline constexpr unsigned kVectorBytes = 16;

/// The number of warps that run one program of the module around `op`.
unsigned numWarpsOf(Operation* op);

/// `element`, as a scalar or a tile as `like` is.
Type withElementType(Type like, Type element);
Type integersLike(Type like, unsigned width);
/// What loading through a pointer or a tile of pointers gives.
Type pointeesOf(Type pointers);
/// The size in memory of what a pointer, or each one of a tile, points to.
unsigned pointeeBytes(Type pointers);

/// Empty for a scalar.
ArrayRef<int64_t> shapeOf(Type type);
/// The layout of a tile that has one.
const LinearLayout& layoutOf(Type tile);
/// How many elements each thread holds; 1 of a scalar.
unsigned numRegistersOf(Type type);

/// Of a tile that has a layout; or of a scalar, in the module around `op`.
FlatLayout flatLayoutOf(Type type, Operation* op);
/// For a broadcast, reshape or permute of a tile: from the result's index to the source's.
std::optional<BitMap> sourceBitsOf(Operation* op);

/// The pointers of a load, a store or an atomic; null for any other operation.
Value accessedPointers(Operation* op);
bool isDisjointAccess(Operation* op);

llvm::hash_code hash_value(const LinearLayout& layout);

}  // namespace mlir::kiln

#include "compiler/dialect/dialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/attributes.h.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/operations.h.inc"

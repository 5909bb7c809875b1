#pragma once

#include <kiln/atomics.h>
#include <kiln/language.h>

#include "compiler/layout/dot_layout.h"
#include "compiler/layout/flat_layout.h"
#include "compiler/layout/shared_layout.h"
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
/// The module has these if the trace asks for them; see dsl/ops/scheduling.h.
inline constexpr StringLiteral kOrdersReductionsAttr = "kiln.orders_reductions";
inline constexpr StringLiteral kShiftsVectorsAttr = "kiln.shifts_vectors";
/// The module has it if the kernel's programs must run in clusters.
inline constexpr StringLiteral kClustersAttr = "kiln.clusters";
inline constexpr StringLiteral kDivisibilityAttr = "kiln.divisibility";
inline constexpr StringLiteral kNarrowAttr = "kiln.narrow";
inline constexpr StringLiteral kExactAttr = "kiln.exact";
inline constexpr StringLiteral kNumStagesAttr = "kiln.num_stages";
inline constexpr StringLiteral kIndependentAttr = "kiln.independent";
/// The module has it if two consumer warp groups, each of `kiln.num_warps`, run the kernel's loop
/// in ping-pong.
inline constexpr StringLiteral kPingPongAttr = "kiln.ping_pong";

/// The lowering sets these. The first says that threads wait for each other, on a target that has
/// to know. The second says that the code is for sm_90 alone. The last two go into `LaunchNeeds`.
inline constexpr StringLiteral kSynchronisesAttr = "kiln.synchronises";
inline constexpr StringLiteral kHopperAttr = "kiln.hopper";
inline constexpr StringLiteral kDynamicSharedAttr = "kiln.dynamic_shared_bytes";
inline constexpr StringLiteral kExtraWarpsAttr = "kiln.extra_warps";

class AtomicOp;
class DotOp;

/// The widest access that a thread makes.
inline constexpr unsigned kVectorBytes = 16;

/// Reports an error that the kernel's author can fix. A plain `emitError` is the compiler's fault.
InFlightDiagnostic refuseKernel(Location location);
bool blamesKernel(Diagnostic& diagnostic);

/// An integer attribute of the module; 0 if it has none.
unsigned numberOf(ModuleOp module, StringRef name);
/// The number of warps that run one program of the module around `op`.
unsigned numWarpsOf(Operation* op);

/// Returns a scalar, tile or vector type that is shaped as `like` and holds `element`.
Type withElementType(Type like, Type element);
Type integersLike(Type like, unsigned width);
/// What loading through a pointer or a tile of pointers gives.
Type pointeesOf(Type pointers);
/// The size in memory of what a pointer, or each one of a tile, points to.
unsigned pointeeBytes(Type pointers);

/// The shape of a scalar is empty.
ArrayRef<int64_t> shapeOf(Type type);
int64_t numElementsOf(Value tile);
/// The rows and columns of a matrix, whether it is in registers or in shared memory.
std::pair<unsigned, unsigned> matrixShapeOf(Type matrix);
/// The layout of a tile that has one.
const LinearLayout& layoutOf(Type tile);
/// Returns how many elements each thread holds, which is 1 for a scalar.
unsigned numRegistersOf(Type type);

/// `type` is a tile that has a layout, or a scalar. A scalar's layout depends on the module around
/// `op`.
FlatLayout flatLayoutOf(Type type, Operation* op);
/// Maps the result's index to the source's, for a broadcast, reshape or permute of a tile.
std::optional<BitMap> sourceBitsOf(Operation* op);

/// Whether a float operation has a fast approximation in f32.
bool hasApproximation(Operation* op);
/// Whether a float operation is to use its fast approximation.
bool isFast(Operation* op);

Value withoutBroadcasts(Value value);
/// Whether all bits of a scalar or a tile are 0.
bool isZeros(Value value);

SharedLayout sharedLayoutOf(Type shared);
DotShape dotShapeOf(DotOp dot);
/// Whether it adds to a tile that its loop carries, and which nothing else in the loop uses.
bool onlyAccumulates(DotOp dot);

/// The pointers of a load, a copy, a store or an atomic; null for any other operation.
Value accessedPointers(Operation* op);
bool onlyReads(Operation* access);
bool isDisjointAccess(Operation* op);
::kiln::AtomicForm formOf(AtomicOp atomic);
/// The cache hint of a load or a store.
::kiln::Cache cacheOf(Operation* access);
/// Whether it is an atomic that acquires or releases.
bool ordersOthers(Operation* op);

llvm::hash_code hash_value(const LinearLayout& layout);

}  // namespace mlir::kiln

#include "compiler/dialect/dialect.h.inc"
#include "compiler/dialect/enums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/attributes.h.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/operations.h.inc"

#include "compiler/dialect/dialect.h"

#include "compiler/dialect/dialect.cpp.inc"
#include "compiler/dialect/enums.cpp.inc"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/Matchers.h"
#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/attributes.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/operations.cpp.inc"

namespace mlir::kiln {
namespace {

// Each of these enums is cast to and from the language's.
static_assert(getMaxEnumValForCacheHint() == llvm::to_underlying(::kiln::Cache::uncached));
static_assert(getMaxEnumValForAtomicKind() == llvm::to_underlying(::kiln::AtomicForm::Kind::store));
static_assert(getMaxEnumValForAtomicOrder() == llvm::to_underlying(::kiln::MemoryOrder::acq_rel));
static_assert(getMaxEnumValForAtomicScope() == llvm::to_underlying(::kiln::MemoryScope::system));

/// Prints each layout once, at the top of the file.
struct LayoutAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream& out) const override {
    if (!isa<LayoutAttr>(attribute)) return AliasResult::NoAlias;
    out << "layout";
    return AliasResult::FinalAlias;
  }
};

ParseResult parseBases(AsmParser& parser, StringRef name, LinearLayout::Bases& bases) {
  if (parser.parseKeyword(name) || parser.parseEqual()) return failure();
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    LinearLayout::Coordinates& basis = bases.emplace_back();
    return parser.parseCommaSeparatedList(
        AsmParser::Delimiter::Square, [&] { return parser.parseInteger(basis.emplace_back()); });
  });
}

void printBases(AsmPrinter& printer, StringRef name, const LinearLayout::Bases& bases) {
  printer << name << " = [";
  llvm::interleaveComma(bases, printer, [&](const LinearLayout::Coordinates& basis) {
    printer << '[';
    llvm::interleaveComma(basis, printer);
    printer << ']';
  });
  printer << ']';
}

}  // namespace

void KilnDialect::initialize() {
  addTypes<PointerType, SharedType>();
  addAttributes<AtomicKindAttr, AtomicOrderAttr, AtomicScopeAttr, CacheHintAttr, DotUnitAttr,
                LayoutAttr>();
  addOperations<
#define GET_OP_LIST
#include "compiler/dialect/operations.cpp.inc"
      >();
  addInterfaces<LayoutAliases>();
}

Attribute LayoutAttr::parse(AsmParser& parser, Type) {
  LinearLayout layout;
  if (parser.parseLess() || parseBases(parser, "register", layout.registers) ||
      parser.parseComma() || parseBases(parser, "lane", layout.lanes) || parser.parseComma() ||
      parseBases(parser, "warp", layout.warps) || parser.parseGreater()) {
    return {};
  }
  if (layout.lanes.size() != llvm::Log2_32(kWarpSize)) {
    parser.emitError(parser.getNameLoc(), "a layout has five lane bases");
    return {};
  }
  return get(parser.getContext(), layout);
}

void LayoutAttr::print(AsmPrinter& printer) const {
  const LinearLayout& layout = getImpl()->layout;
  printBases(printer, "<register", layout.registers);
  printBases(printer, ", lane", layout.lanes);
  printBases(printer, ", warp", layout.warps);
  printer << '>';
}

LogicalResult LayoutAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                                         function_ref<InFlightDiagnostic()> emitError) const {
  if (getImpl()->layout.covers(shape)) return success();
  return emitError() << "the layout does not hold each element of the tile";
}

FlatLayout flatLayoutOf(Type type, Operation* op) {
  if (isa<RankedTensorType>(type)) return FlatLayout::of(layoutOf(type), shapeOf(type));
  return {{}, std::vector<unsigned>(llvm::Log2_32(numWarpsOf(op) * kWarpSize))};
}

std::optional<BitMap> sourceBitsOf(Operation* op) {
  if (!isa<BroadcastOp, ReshapeOp, PermuteOp>(op)) return std::nullopt;
  const ArrayRef<int64_t> source = shapeOf(op->getOperand(0).getType());
  const ArrayRef<int64_t> result = shapeOf(op->getResultTypes()[0]);
  if (source.empty() || result.empty()) return std::nullopt;
  if (auto permute = dyn_cast<PermuteOp>(op)) return unpermuting(source, permute.getDims());
  unsigned repeated = 0;
  for (unsigned dim = 0; isa<BroadcastOp>(op) && dim < source.size(); ++dim) {
    if (source[dim] == 1) repeated |= bitsOfDimension(result, dim);
  }
  return dropping(result, repeated);
}

llvm::hash_code hash_value(const LinearLayout& layout) {
  llvm::hash_code hash = llvm::hash_value(layout.registers.size());
  for (const LinearLayout::Bases* bases : {&layout.registers, &layout.lanes, &layout.warps}) {
    for (const auto& basis : *bases)
      hash = llvm::hash_combine(hash, llvm::hash_combine_range(basis));
  }
  return hash;
}

InFlightDiagnostic refuseKernel(Location location) {
  InFlightDiagnostic error = emitError(location);
  error.getUnderlyingDiagnostic()->getMetadata().emplace_back(UnitAttr::get(location.getContext()));
  return error;
}

bool blamesKernel(Diagnostic& diagnostic) { return !diagnostic.getMetadata().empty(); }

unsigned numberOf(ModuleOp module, StringRef name) {
  const auto number = module->getAttrOfType<IntegerAttr>(name);
  return number ? static_cast<unsigned>(number.getInt()) : 0;
}

unsigned numWarpsOf(Operation* op) {
  const unsigned count = numberOf(op->getParentOfType<ModuleOp>(), kNumWarpsAttr);
  return count != 0 ? count : 4;
}

Type withElementType(Type like, Type element) {
  if (auto vector = dyn_cast<VectorType>(like)) return vector.clone(element);
  const auto tile = dyn_cast<RankedTensorType>(like);
  return tile ? RankedTensorType::get(tile.getShape(), element, tile.getEncoding()) : element;
}

Type integersLike(Type like, unsigned width) {
  return withElementType(like, IntegerType::get(like.getContext(), width));
}

Type pointeesOf(Type pointers) {
  const auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  return pointer ? withElementType(pointers, pointer.getPointee()) : pointers;
}

unsigned pointeeBytes(Type pointers) {
  const Type pointee = cast<PointerType>(getElementTypeOrSelf(pointers)).getPointee();
  return llvm::divideCeil(pointee.getIntOrFloatBitWidth(), 8);
}

ArrayRef<int64_t> shapeOf(Type type) {
  const auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? tile.getShape() : ArrayRef<int64_t>();
}

int64_t numElementsOf(Value tile) { return ShapedType::getNumElements(shapeOf(tile.getType())); }

std::pair<unsigned, unsigned> matrixShapeOf(Type matrix) {
  if (auto shared = dyn_cast<SharedType>(matrix)) return {shared.getRows(), shared.getColumns()};
  return {shapeOf(matrix)[0], shapeOf(matrix)[1]};
}

const LinearLayout& layoutOf(Type tile) {
  return cast<LayoutAttr>(cast<RankedTensorType>(tile).getEncoding()).getImpl()->layout;
}

unsigned numRegistersOf(Type type) {
  return isa<RankedTensorType>(type) ? layoutOf(type).numRegisters() : 1;
}

bool hasApproximation(Operation* op) {
  using namespace math;
  return isa<arith::DivFOp, SqrtOp, RsqrtOp, ExpOp, Exp2Op, ExpM1Op, LogOp, Log2Op, Log10Op,
             Log1pOp, PowFOp, SinOp, CosOp, TanOp, AsinOp, AcosOp, Atan2Op, SinhOp, CoshOp, TanhOp,
             AsinhOp, AcoshOp, AtanhOp, ErfOp, ErfcOp, SigmoidOp>(op);
}

bool isFast(Operation* op) {
  if (auto sigmoid = dyn_cast<SigmoidOp>(op)) return sigmoid.getFast();
  auto operation = dyn_cast<arith::ArithFastMathInterface>(op);
  // A cast may have no flags.
  const arith::FastMathFlagsAttr flags = operation ? operation.getFastMathFlagsAttr() : nullptr;
  return flags && bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::afn);
}

Value withoutBroadcasts(Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>()) value = broadcast.getSource();
  return value;
}

bool isZeros(Value value) {
  const Value scalar = withoutBroadcasts(value);
  return matchPattern(scalar, m_Zero()) || matchPattern(scalar, m_PosZeroFloat());
}

SharedLayout sharedLayoutOf(Type shared) {
  const auto type = cast<SharedType>(shared);
  return {type.getRows(), type.getColumns(), type.getElementType().getIntOrFloatBitWidth() / 8,
          type.getTransposed()};
}

DotShape dotShapeOf(DotOp dot) {
  const Type b = dot.getB().getType();
  const auto shared = dyn_cast<SharedType>(b);
  const Type element = shared ? shared.getElementType() : getElementTypeOrSelf(b);
  const auto [rows, columns] = matrixShapeOf(dot.getType());
  return {rows, columns, matrixShapeOf(b).first, element.getIntOrFloatBitWidth() / 8};
}

bool onlyAccumulates(DotOp dot) {
  auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
  const auto carried = dyn_cast<BlockArgument>(dot.getAccumulator());
  return loop && carried && carried.getOwner() == loop.getBody() && carried.hasOneUse() &&
         dot->hasOneUse() && loop.getTiedLoopYieldedValue(carried)->get() == dot;
}

bool onlyReads(Operation* access) { return isa<LoadOp, CopyAsyncOp>(access); }

bool isDisjointAccess(Operation* op) {
  if (auto load = dyn_cast<LoadOp>(op)) return load.getDisjoint();
  return isa<StoreOp>(op) && cast<StoreOp>(op).getDisjoint();
}

::kiln::AtomicForm formOf(AtomicOp atomic) {
  return {static_cast<::kiln::AtomicForm::Kind>(atomic.getKind()),
          static_cast<::kiln::MemoryOrder>(atomic.getOrder()),
          static_cast<::kiln::MemoryScope>(atomic.getScope())};
}

::kiln::Cache cacheOf(Operation* access) {
  auto load = dyn_cast<LoadOp>(access);
  return static_cast<::kiln::Cache>(load ? load.getCache() : cast<StoreOp>(access).getCache());
}

bool ordersOthers(Operation* op) {
  auto atomic = dyn_cast<AtomicOp>(op);
  return atomic && atomic.getOrder() != AtomicOrder::relaxed;
}

Value accessedPointers(Operation* op) {
  return isa<LoadOp, CopyAsyncOp, StoreOp, AtomicOp>(op) ? op->getOperand(0) : Value();
}

}  // namespace mlir::kiln

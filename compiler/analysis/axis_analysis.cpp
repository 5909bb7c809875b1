#include "compiler/analysis/axis_analysis.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Analysis/DataFlow/SparseAnalysis.h"
#include "mlir/Analysis/DataFlow/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::kiln {
namespace {

using std::min;

/// Stands for "any power of two", and leaves room to multiply two of them.
constexpr int64_t kMaxDivisibility = int64_t{1} << 30;

int64_t divisibilityOf(int64_t value) {
  return int64_t{1} << llvm::countr_zero(static_cast<uint64_t>(value | kMaxDivisibility));
}

int64_t product(int64_t a, int64_t b) { return min(a * b, kMaxDivisibility); }

bool isPointer(Type type) { return isa<PointerType>(getElementTypeOrSelf(type)); }
int64_t stepOf(Type type) { return isPointer(type) ? pointeeBytes(type) : 1; }
unsigned widthOf(Value value) { return getElementTypeOrSelf(value).getIntOrFloatBitWidth(); }

AxisInfo unknown(Type type) {
  return {SmallVector<Axis, 2>(std::max<size_t>(shapeOf(type).size(), 1))};
}

/// `a + b * step`. A counting group plus a constant group still counts.
Axis sum(const Axis& a, const Axis& b, int64_t step = 1) {
  const int64_t run = std::max(min(a.contiguity, b.constancy), min(a.constancy, b.contiguity));
  return {run, min(a.divisibilityEvery(run, step), product(b.divisibilityEvery(run), step)),
          min(a.constancy, b.constancy)};
}

/// Each group of `length` comes whole from `a` or from `b`.
Axis either(const Axis& a, const Axis& b, int64_t length, int64_t step) {
  const int64_t run = min({a.contiguity, b.contiguity, length});
  return {run, min(a.divisibilityEvery(run, step), b.divisibilityEvery(run, step)),
          min({a.constancy, b.constancy, length})};
}

/// The length of the groups of `counting` that lie between two multiples of `bound`'s divisor.
int64_t runBetweenMultiples(const Axis& counting, const Axis& bound, unsigned width) {
  return min({counting.alignedRun(width), bound.constancy, bound.divisibilityEvery(1)});
}

/// Adds what a `kiln.narrow` attribute, which may be null, and `activeBits` say of each other.
void applyRange(AxisInfo& info, Attribute narrow) {
  if (const auto isNatural = dyn_cast_if_present<BoolAttr>(narrow)) {
    info.isNarrow = true;
    if (isNatural.getValue()) info.activeBits = min(info.activeBits.value_or(31), 31U);
  }
  info.isNarrow = info.isNarrow || info.activeBits.value_or(32) < 32;
}

/// The rules of one operation. Each starts from what any elementwise operation keeps: it gives
/// equal results wherever all of its operands are equal.
class Rules {
 public:
  Rules(Operation* op, ArrayRef<const AxisInfo*> operands)
      : op_(op), type_(op->getResultTypes()[0]), operands_(operands), result_(unknown(type_)) {}

  AxisInfo apply() && {
    if (op_->hasTrait<OpTrait::Elementwise>() || isa<LoadOp>(op_)) keepConstancy();
    llvm::TypeSwitch<Operation*>(op_)
        .Case([&](arith::ConstantOp op) { constant(op); })
        .Case<ProgramIdOp, NumProgramsOp>([&](auto) { result_.activeBits = 31; })
        .Case([&](ArangeOp op) { arange(static_cast<int64_t>(op.getStart())); })
        .Case([&](BroadcastOp) { broadcast(); })
        .Case([&](ReshapeOp) { reshape(); })
        .Case([&](PermuteOp op) { permute(op.getDims()); })
        .Case<ConvertLayoutOp, BlockOp>([&](auto) { result_ = a(); })
        .Case([&](ListItemOp) { result_.axes = a().axes; })
        .Case([&](MultipleOfOp op) { multipleOf(static_cast<int64_t>(op.getDivisor())); })
        .Case<arith::AddIOp, AddPointerOp>([&](auto) { add(); })
        .Case([&](arith::SubIOp) { subtract(); })
        .Case([&](arith::MulIOp) { multiply(a(), b()); })
        .Case([&](arith::ShLIOp) { withPowerOfTwo(&Rules::multiply); })
        .Case([&](arith::DivSIOp) { divide(a(), b()); })
        .Case([&](arith::DivUIOp) { divideDown(a(), b()); })
        .Case<arith::ShRSIOp, arith::ShRUIOp>([&](auto) { withPowerOfTwo(&Rules::divideDown); })
        .Case<arith::RemSIOp, arith::RemUIOp>([&](auto) { remainder(a(), b()); })
        .Case([&](DivideOp op) { divideOrRemainder(op.getIsRemainder()); })
        .Case([&](arith::CmpIOp op) { compare(op.getPredicate()); })
        .Case([&](arith::SelectOp) { select(); })
        .Case<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>([&](auto) { resize(); })
        .Case([&](PointerCastOp) { castPointer(); });
    if (result_.activeBits && *result_.activeBits >= widthOf(op_->getResult(0))) {
      result_.activeBits.reset();
    }
    applyRange(result_, op_->getDiscardableAttr(kNarrowAttr));
    return std::move(result_);
  }

 private:
  const AxisInfo& a() const { return *operands_[0]; }
  const AxisInfo& b() const { return *operands_[1]; }
  unsigned operandWidth() const { return widthOf(op_->getOperand(0)); }
  auto axes() { return llvm::enumerate(result_.axes); }

  void keepConstancy() {
    for (auto [dim, axis] : axes()) {
      axis.constancy = a().axes[dim].constancy;
      for (const AxisInfo* operand : operands_) {
        axis.constancy = min(axis.constancy, operand->axes[dim].constancy);
      }
    }
  }

  void keepElements() {
    result_.constant = a().constant;
    result_.activeBits = a().activeBits;
    result_.isNarrow = a().isNarrow;
  }

  void constant(arith::ConstantOp op) {
    const auto integer = dyn_cast<IntegerAttr>(op.getValue());
    if (!integer) return;
    result_.constant = integer.getValue().getSExtValue();
    result_.activeBits = integer.getValue().getActiveBits();
    result_.isNarrow = llvm::isInt<32>(*result_.constant);
    result_.axes[0].divisibility = divisibilityOf(*result_.constant);
  }

  void arange(int64_t start) {
    const int64_t length = shapeOf(type_)[0];
    result_.axes[0] = {length, divisibilityOf(start), 1};
    result_.isNarrow = llvm::isInt<32>(start) && llvm::isInt<32>(start + length - 1);
    if (start >= 0) result_.activeBits = llvm::bit_width(static_cast<uint64_t>(start) + length - 1);
  }

  void broadcast() {
    keepElements();
    const ArrayRef<int64_t> source = shapeOf(op_->getOperand(0).getType());
    for (auto [dim, axis] : axes()) {
      const bool repeats = source.empty() || source[dim] == 1;
      axis = repeats ? Axis{1, divisorOfAll(), shapeOf(type_)[dim]} : a().axes[dim];
    }
  }

  /// What divides every element of the operand. Each axis knows such a number.
  int64_t divisorOfAll() const {
    int64_t divisor = 1;
    for (const Axis& axis : a().axes)
      divisor = std::max(divisor, axis.divisibilityEvery(1, stepOf(type_)));
    return divisor;
  }

  void reshape() {
    keepElements();
    const ArrayRef<int64_t> source = shapeOf(op_->getOperand(0).getType());
    const ArrayRef<int64_t> shape = shapeOf(type_);
    for (auto [dim, axis] : axes()) {
      axis = {1, divisorOfAll(), 1};
      if (shape.empty() || shape[dim] == 1) continue;
      // A step along this dimension is `step` steps along one of the source's.
      int64_t step = ShapedType::getNumElements(shape.drop_front(dim + 1));
      size_t from = source.size() - 1;
      for (; step >= source[from]; --from) step /= source[from];
      const Axis& sourceAxis = a().axes[from];
      axis.constancy = std::clamp<int64_t>(sourceAxis.constancy / step, 1, shape[dim]);
      if (step != 1) continue;
      axis.contiguity = min(sourceAxis.contiguity, shape[dim]);
      axis.divisibility = sourceAxis.divisibilityEvery(axis.contiguity, stepOf(type_));
    }
  }

  void permute(ArrayRef<int64_t> dims) {
    keepElements();
    for (auto [dim, axis] : axes()) axis = a().axes[dims[dim]];
  }

  void multipleOf(int64_t divisor) {
    result_ = a();
    for (Axis& axis : result_.axes)
      axis.divisibility = std::max(axis.divisibility, divisibilityOf(divisor));
  }

  void add() {
    for (auto [dim, axis] : axes()) axis = sum(a().axes[dim], b().axes[dim], stepOf(type_));
    if (a().activeBits && b().activeBits) {
      result_.activeBits = std::max(*a().activeBits, *b().activeBits) + 1;
    }
  }

  void subtract() {
    // As a sum, but what counts up in b counts down in the result.
    for (auto [dim, axis] : axes()) {
      const Axis& subtrahend = b().axes[dim];
      axis = sum(a().axes[dim], {1, subtrahend.divisibilityEvery(1), subtrahend.constancy});
    }
  }

  void multiply(const AxisInfo& x, const AxisInfo& y) {
    if (x.constant == 1 || y.constant == 1) {
      result_ = x.constant == 1 ? y : x;
      return;
    }
    for (auto [dim, axis] : axes()) {
      axis.divisibility =
          product(x.axes[dim].divisibilityEvery(1), y.axes[dim].divisibilityEvery(1));
    }
    if (x.activeBits && y.activeBits) result_.activeBits = *x.activeBits + *y.activeBits;
  }

  /// A shift by a constant is a multiplication or a division.
  void withPowerOfTwo(void (Rules::*rule)(const AxisInfo&, const AxisInfo&)) {
    if (!b().constant || *b().constant < 0 || *b().constant >= operandWidth() - 1) return;
    AxisInfo power = b();
    power.constant = int64_t{1} << *b().constant;
    power.activeBits = *b().constant + 1;
    for (Axis& axis : power.axes) axis.divisibility = divisibilityOf(*power.constant);
    (this->*rule)(a(), power);
  }

  /// A quotient that is rounded down changes only at multiples of the divisor.
  void divideDown(const AxisInfo& x, const AxisInfo& y) {
    if (y.activeBits) result_.activeBits = x.activeBits;
    for (auto [dim, axis] : axes()) {
      axis.constancy =
          std::max(axis.constancy, runBetweenMultiples(x.axes[dim], y.axes[dim], operandWidth()));
    }
  }

  // Signed division rounds toward zero, so [-4, -3, -2, -1] / 4 is not constant, nor does % 4 count
  // up. The next two rules therefore need operands that are not negative.
  void divide(const AxisInfo& x, const AxisInfo& y) {
    if (x.activeBits && y.activeBits) divideDown(x, y);
  }

  void remainder(const AxisInfo& x, const AxisInfo& y) {
    if (!x.activeBits || !y.activeBits) return;
    result_.activeBits = min(x.activeBits, y.activeBits);
    // The remainder counts up between multiples of the divisor, and keeps any common factor.
    for (auto [dim, axis] : axes()) {
      axis.contiguity = runBetweenMultiples(x.axes[dim], y.axes[dim], operandWidth());
      axis.divisibility =
          min(x.axes[dim].divisibilityEvery(axis.contiguity), y.axes[dim].divisibilityEvery(1));
    }
  }

  /// The same rules hold for a divisor of 0, except that the remainder is then the whole dividend.
  void divideOrRemainder(bool isRemainder) {
    isRemainder ? remainder(a(), b()) : divide(a(), b());
    if (result_.activeBits) result_.activeBits = a().activeBits;
  }

  void compare(arith::CmpIPredicate predicate) {
    // `x < bound` and `x >= bound` change between bound - 1 and bound, and so not inside a group
    // that lies between two multiples. `x <= bound` changes one later, inside it.
    using enum arith::CmpIPredicate;
    const bool boundIsRight = llvm::is_contained({slt, ult, sge, uge}, predicate);
    if (!boundIsRight && !llvm::is_contained({sgt, ugt, sle, ule}, predicate)) return;
    const AxisInfo& x = boundIsRight ? a() : b();
    const AxisInfo& bound = boundIsRight ? b() : a();
    for (auto [dim, axis] : axes()) {
      axis.constancy = std::max(axis.constancy,
                                runBetweenMultiples(x.axes[dim], bound.axes[dim], operandWidth()));
    }
  }

  void select() {
    const AxisInfo& x = *operands_[1];
    const AxisInfo& y = *operands_[2];
    for (auto [dim, axis] : axes()) {
      axis = either(x.axes[dim], y.axes[dim], a().axes[dim].constancy, stepOf(type_));
    }
    if (x.activeBits && y.activeBits) result_.activeBits = std::max(x.activeBits, y.activeBits);
  }

  void resize() {
    // Extending a group that wrapped leaves a gap in it; truncating never does.
    const bool truncates = isa<arith::TruncIOp>(op_);
    for (auto [dim, axis] : axes()) {
      const Axis& source = a().axes[dim];
      axis.contiguity = truncates ? source.contiguity : source.alignedRun(operandWidth());
      axis.divisibility = source.divisibilityEvery(axis.contiguity);
    }
    result_.activeBits = a().activeBits;
    if (!result_.activeBits && isa<arith::ExtUIOp>(op_)) result_.activeBits = operandWidth();
    result_.isNarrow = isa<arith::ExtSIOp>(op_) && operandWidth() <= 32;
  }

  void castPointer() {
    const int64_t step = stepOf(op_->getOperand(0).getType());
    for (auto [dim, axis] : axes()) {
      if (step == stepOf(type_)) axis.contiguity = a().axes[dim].contiguity;
      axis.divisibility = a().axes[dim].divisibilityEvery(axis.contiguity, step);
    }
  }

  Operation* op_;
  Type type_;
  ArrayRef<const AxisInfo*> operands_;
  AxisInfo result_;
};

using AxisLattice = dataflow::Lattice<AxisInfo>;

/// MLIR's framework carries the facts through regions and loops.
class Propagation : public dataflow::SparseForwardDataFlowAnalysis<AxisLattice> {
 public:
  using SparseForwardDataFlowAnalysis::SparseForwardDataFlowAnalysis;

  LogicalResult visitOperation(Operation* op, ArrayRef<const AxisLattice*> operands,
                               ArrayRef<AxisLattice*> results) override {
    SmallVector<const AxisInfo*> infos;
    for (const AxisLattice* operand : operands) {
      if (operand->getValue().axes.empty()) return success();
      infos.push_back(&operand->getValue());
    }
    if (results.size() == 1) {
      propagateIfChanged(results[0], results[0]->join(Rules(op, infos).apply()));
    } else {
      setAllToEntryStates(results);
    }
    return success();
  }

  void setToEntryState(AxisLattice* lattice) override {
    const Value value = lattice->getAnchor();
    AxisInfo info = unknown(value.getType());
    const auto argument = dyn_cast<BlockArgument>(value);
    if (auto kernel =
            argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr) {
      const auto known =
          kernel.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), kDivisibilityAttr);
      info.axes[0].divisibility = known ? known.getInt() : stepOf(value.getType());
      applyRange(info, kernel.getArgAttr(argument.getArgNumber(), kNarrowAttr));
    }
    propagateIfChanged(lattice, lattice->join(info));
  }
};

}  // namespace

AxisInfo AxisInfo::join(const AxisInfo& a, const AxisInfo& b) {
  if (a.axes.empty() || b.axes.empty()) return a.axes.empty() ? b : a;
  AxisInfo joined;
  // A step of 1 claims no more than the true one would.
  for (const auto [x, y] : llvm::zip(a.axes, b.axes)) {
    joined.axes.push_back(either(x, y, kMaxDivisibility, /*step=*/1));
  }
  if (a.constant == b.constant) joined.constant = a.constant;
  if (a.activeBits && b.activeBits) joined.activeBits = std::max(a.activeBits, b.activeBits);
  joined.isNarrow = a.isNarrow && b.isNarrow;
  return joined;
}

void AxisInfo::print(raw_ostream& out) const {
  llvm::interleave(
      axes, out,
      [&](const Axis& axis) {
        out << "contiguity " << axis.contiguity << ", divisibility " << axis.divisibility
            << ", constancy " << axis.constancy;
      },
      "; ");
}

AxisAnalysis::AxisAnalysis(Operation* root)
    : shiftsVectors_(root->getParentOp() != nullptr &&
                     root->getParentOp()->hasAttr(kShiftsVectorsAttr)) {
  dataflow::loadBaselineAnalyses(solver_);
  solver_.load<Propagation>();
  // No rule fails.
  (void)solver_.initializeAndRun(root);
}

AxisInfo AxisAnalysis::infoOf(Value value) const {
  // The solver does not enter a loop that never runs.
  const auto* state = solver_.lookupState<AxisLattice>(value);
  return state != nullptr && !state->getValue().axes.empty() ? state->getValue()
                                                             : unknown(value.getType());
}

unsigned AxisAnalysis::fastDim(Value pointers) const {
  const SmallVector<Axis, 2> axes = infoOf(pointers).axes;
  unsigned fastest = axes.size() - 1;
  for (unsigned dim = fastest; dim-- > 0;) {
    if (axes[dim].contiguity > axes[fastest].contiguity) fastest = dim;
  }
  return fastest;
}

std::optional<Threshold> AxisAnalysis::thresholdOf(arith::CmpIOp compare, unsigned dim) const {
  using enum arith::CmpIPredicate;
  if (llvm::is_contained({eq, ne}, compare.getPredicate())) return std::nullopt;
  const bool isLess = llvm::is_contained({slt, sle, ult, ule}, compare.getPredicate());
  const bool isStrict = llvm::is_contained({slt, sgt, ult, ugt}, compare.getPredicate());
  for (const unsigned side : {0, 1}) {
    const Value counting = compare->getOperand(side);
    const Value bound = compare->getOperand(1 - side);
    const int64_t length =
        min(axisOf(counting, dim).alignedRun(widthOf(counting)), axisOf(bound, dim).constancy);
    const bool startsTrue = isLess == (side == 0);
    if (length > 1) return Threshold{counting, bound, length, startsTrue, isStrict != startsTrue};
  }
  return std::nullopt;
}

unsigned AxisAnalysis::vectorWidth(Value pointers, unsigned dim) const {
  const Axis axis = axisOf(pointers, dim);
  const int64_t bytes = pointeeBytes(pointers.getType());
  const int64_t aligned = min<int64_t>(axis.divisibility, kVectorBytes) / bytes;
  return std::clamp<int64_t>(aligned, 1, axis.contiguity);
}

unsigned AxisAnalysis::usableWidth(Value pointers, unsigned dim) const {
  // Single elements complete each run that is stored, so a shorter run would gain nothing.
  constexpr int64_t kLeastRun = 32;
  return shiftsVectors_ && axisOf(pointers, dim).contiguity >= kLeastRun
             ? kVectorBytes / pointeeBytes(pointers.getType())
             : vectorWidth(pointers, dim);
}

std::optional<Offsets> exclusiveOffsets(Value pointers, const AxisAnalysis& axes) {
  if (axes.axisOf(pointers, axes.fastDim(pointers)).contiguity !=
      ShapedType::getNumElements(shapeOf(pointers.getType())))
    return std::nullopt;
  Offsets offsets;
  Value base = pointers;
  while (auto add = base.getDefiningOp<AddPointerOp>()) {
    offsets.push_back(withoutBroadcasts(add.getOffsets()).getAsOpaquePointer());
    base = withoutBroadcasts(add.getPointers());
  }
  if (!isa<BlockArgument>(base) || !isa<func::FuncOp>(base.getParentRegion()->getParentOp()))
    return std::nullopt;
  llvm::sort(offsets);
  return offsets;
}

}  // namespace mlir::kiln

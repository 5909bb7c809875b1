#include "compiler/lowering/effects.h"

#include "compiler/lowering/conversions.h"
#include "compiler/lowering/movement.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln {
namespace {

using Kind = dsl::AtomicForm::Kind;

template <class Float, class Signed, class Unsigned>
Expr extreme(const Atomic& atomic, Expr a, Expr b) {
  Emitter& emit = a.emitter();
  if (a.isFloat()) return emit.make<Float>(a, b);
  return atomic.isUnsigned ? emit.make<Unsigned>(a, b) : emit.make<Signed>(a, b);
}

Expr combine(const Atomic& atomic, Expr a, Expr b) {
  switch (atomic.form.kind) {
    case Kind::add: return a + b;
    case Kind::min: return extreme<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(atomic, a, b);
    case Kind::max: return extreme<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(atomic, a, b);
    case Kind::bit_and: return a & b;
    case Kind::bit_or: return a | b;
    default: return a ^ b;
  }
}

}  // namespace

Expr updatedBits(const Machine& target, const Atomic& atomic, Expr old) {
  if (atomic.form.kind == Kind::xchg) return atomic.value;
  if (!isNarrowFloat(atomic.element))
    return combine(atomic, old.bitcast(atomic.element), atomic.value.bitcast(atomic.element))
        .bits();
  const auto format = cast<FloatType>(atomic.element);
  const auto [a, b] = widen(target, {old, atomic.value}, format);
  const Expr result = combine(atomic, a, b);
  return narrow(target, {result, result}, format)[0];
}

std::string lineFormatOf(PrintOp op) {
  const size_t rank = op.getValues().empty() ? 0 : shapeOf(op.getValues()[0].getType()).size();
  std::string format = "program (%lld, %lld, %lld) ";
  for (size_t dim = 0; dim < rank; ++dim) format += dim == 0 ? "[%lld" : ", %lld";
  return format + ((rank == 0 ? "" : "] ") + op.getFormat() + "\n").str();
}

SmallVector<Expr> coordinatesOf(Expr index, ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(llvm::seq(shape.size()), [&](size_t dim) {
    const int64_t step = ShapedType::getNumElements(shape.drop_front(dim + 1));
    return ((index >> llvm::Log2_64(step)) & (shape[dim] - 1)).resize(64);
  });
}

namespace {

/// Tries until no other thread has come between the read and the write.
Expr byCompareAndSwap(Communication& program, const Target& target, const Atomic& atomic,
                      Expr live) {
  Emitter& emit = program.emit;
  const Expr zero = atomic.value.constant(0);
  // Expecting 0 at first makes the first try the read.
  return emit(emit.repeatWhile({live, zero}, [&](ValueRange guess) {
    Atomic attempt = atomic;
    attempt.form.kind = Kind::cas;
    attempt.expected = emit(guess[0]);
    attempt.value = updatedBits(target, atomic, attempt.expected);
    const Expr found = *program.thread.atomic(attempt, live);
    scf::YieldOp::create(emit, ValueRange{~equal(found, attempt.expected), found});
  })[0]);
}

}  // namespace

Registers lowerAtomic(Communication& program, const Target& target, AtomicOp op) {
  ThreadValues& values = program.values;
  const FlatLayout layout = flatLayoutOf(op.getType(), op);
  const Expr isOwner = values.hasNoneOf(layout.redundantThreadBits());
  Registers results;
  for (unsigned reg = 0; reg < layout.numRegisters(); ++reg) {
    const Atomic atomic{formOf(op),
                        getElementTypeOrSelf(op.getType()),
                        op.getIsUnsigned(),
                        values.get(op.getPointers(), reg),
                        values.get(op.getValue(), reg).bits(),
                        values.get(op.getExpected(), reg).bits()};
    const Expr live = isOwner & values.get(op.getMask(), reg);
    const std::optional<Expr> old = program.thread.atomic(atomic, live);
    results.push_back((old ? *old : byCompareAndSwap(program, target, atomic, live))
                          .bitcast(values.scalarType(op.getType())));
  }
  // Only the owner has accessed memory. Threads that each read a flag could see different values,
  // and would then part ways at a branch.
  if (layout.redundantThreadBits() == 0 || op->use_empty()) return results;
  return throughSharedMemory(program, results, layout, layout);
}

void lowerPrefetch(Communication& program, PrefetchOp op) {
  const Expr isOwner =
      program.values.hasNoneOf(flatLayoutOf(op.getMask().getType(), op).redundantThreadBits());
  const Registers addresses = program.registersOf(op.getPointers());
  for (const auto [address, live] : llvm::zip(addresses, program.registersOf(op.getMask())))
    program.thread.prefetch(address, isOwner & live);
}

void lowerPrint(Communication& program, PrintOp op) {
  const Type type =
      op.getValues().empty() ? program.emit.getI64Type() : op.getValues()[0].getType();
  const ArrayRef<int64_t> shape = shapeOf(type);
  const FlatLayout layout = flatLayoutOf(type, op);
  const std::string format = lineFormatOf(op);

  program.inThreadsWithout(layout.redundantThreadBits(), [&] {
    const ThreadValues::Scope scope(program.values);
    for (unsigned reg = 0; reg < layout.numRegisters(); ++reg) {
      SmallVector<Expr> arguments;
      for (unsigned axis = 0; axis < 3; ++axis)
        arguments.push_back(program.thread.programId(axis).resize(64));
      const Expr index = program.values.ofThread(layout.threads) + layout.indexOf(reg);
      arguments.append(coordinatesOf(index, shape));
      for (const Value value : op.getValues()) arguments.push_back(program.values.get(value, reg));
      program.thread.print(format, arguments);
    }
  });
}

void lowerAssert(Communication& program, AssertOp op) {
  Expr holds = program.values.get(op.getCondition(), 0);
  for (const Expr element : program.registersOf(op.getCondition())) holds = holds & element;
  const unsigned redundant = flatLayoutOf(op.getCondition().getType(), op).redundantThreadBits();
  program.thread.failIf(~holds & program.values.hasNoneOf(redundant), op.getMessage());
}

}  // namespace mlir::kiln

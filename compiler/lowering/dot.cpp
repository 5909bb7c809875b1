#include "compiler/lowering/dot.h"

#include "compiler/lowering/conversions.h"
#include "compiler/lowering/shared_matrix.h"
#include "compiler/targets/hopper.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln {
namespace {

/// Multiply-adds take this much of K at a time, so that it is read in vectors.
constexpr unsigned kMultiplyAddDepth = 4;
/// A fragment of A, and one of the result, has this many words.
constexpr unsigned kFragmentWords = 4;

class Product {
 public:
  Product(Communication& program, const Target& target, DotOp op)
      : program_(program),
        target_(target),
        op_(op),
        shape_(dotShapeOf(op)),
        element_(cast<SharedType>(op.getB().getType()).getElementType()),
        layout_(flatLayoutOf(op.getType(), op)),
        b_(program, op.getB()),
        sums_(program.registersOf(op.getAccumulator())) {
    if (isa<SharedType>(op.getA().getType())) a_.emplace(program, op.getA());
  }

  Registers byMultiplyAdds() && {
    Emitter& emit = program_.emit;
    const unsigned depth = std::min(shape_.k, kMultiplyAddDepth);
    const FlatLayout left = shape_.factorsOfA(layout_, depth);
    const FlatLayout right = shape_.factorsOfB(layout_, depth);
    const unsigned unrolled = std::clamp<unsigned>(
        target_.abilities().unrolledMultiplyAdds / sums_.size(), depth, shape_.k);
    const auto addProducts = [&](MutableArrayRef<Value> sums, Expr first) {
      const Registers a = widened(a_->read(left, first));
      const Registers b = widened(b_.read(right, first * shape_.n));
      for (unsigned k = 0; k < depth; ++k) {
        for (const auto [reg, sum] : llvm::enumerate(sums)) {
          const unsigned index = layout_.indexOf(reg);
          const Expr x = a[left.registerOf(shape_.inA(index) + k)];
          const Expr y = b[right.registerOf(shape_.inB(index) + k * shape_.n)];
          sum = x.isFloat() ? fma(x, y, emit(sum)) : x * y + emit(sum);
        }
      }
    };
    const auto round = [&](ValueRange arguments) {
      SmallVector<Value> sums(arguments.drop_front());
      for (unsigned k = 0; k < unrolled; k += depth)
        addProducts(sums, emit(arguments[0]) * unrolled | k);
      scf::YieldOp::create(emit, sums);
    };
    const Expr count = emit.constant(emit.getI32Type(), shape_.k / unrolled);
    return llvm::map_to_vector(emit.repeat(count, llvm::to_vector_of<Value>(sums_), round),
                               [&](Value sum) { return emit(sum); });
  }

  Registers byMma() && {
    const FlatLayout left = shape_.fragmentsOfA(layout_, step());
    const FlatLayout right = shape_.fragmentsOfB(layout_);
    const Registers held = a_ ? Registers() : packWords(program_.registersOf(op_.getA()));
    const size_t wordsInStep = held.size() / (shape_.k / step());
    for (unsigned k = 0; k < shape_.k; k += step()) {
      const Registers a =
          a_ ? a_->readFragments(left, k)
             : Registers(ArrayRef(held).slice(k / step() * wordsInStep, wordsInStep));
      const Registers b = b_.readFragments(right, k * shape_.n);
      Expr* sums = sums_.begin();
      for (size_t row = 0; row < a.size(); row += kFragmentWords) {
        for (size_t column = 0; column < b.size(); column += 2, sums += kFragmentWords) {
          program_.thread.multiplyFragments(element_, ArrayRef(a).slice(row, kFragmentWords),
                                            ArrayRef(b).slice(column, 2), {sums, kFragmentWords});
        }
      }
    }
    return std::move(sums_);
  }

  Registers byWgmma() && {
    const size_t numSums = sums_.size();
    if (!a_) llvm::append_range(sums_, packWords(program_.registersOf(op_.getA())));
    hopper::fenceRegisters(sums_);
    const MutableArrayRef<Expr> sums = MutableArrayRef(sums_).take_front(numSums);
    const ArrayRef<Expr> words = ArrayRef(sums_).drop_front(numSums);

    const size_t inRows = 2U << llvm::popcount(layout_.registerOf(shape_.n - 1));
    const size_t atOnce = std::min<size_t>(inRows, kMaxWgmmaColumns / 2);
    for (unsigned k = 0; k < shape_.k; k += step()) {
      for (size_t first = 0; first < numSums; first += atOnce) {
        const unsigned index = layout_.indexOf(first);
        const size_t fragment = (k / step() * numSums + first) / inRows;
        hopper::multiply(element_,
                         a_ ? std::optional(part(*a_, &DotShape::inA, index, k)) : std::nullopt,
                         a_ ? words : words.slice(fragment * kFragmentWords, kFragmentWords),
                         part(b_, &DotShape::inB, index, k * shape_.n), sums.slice(first, atOnce));
      }
    }
    hopper::commitProducts(program_.emit);
    // A change of layout may have come between the product and its loop.
    const bool inFlight = op_.getInFlight() && onlyAccumulates(op_);
    hopper::awaitProducts(program_.emit, inFlight ? 1 : 0,
                          inFlight ? MutableArrayRef<Expr>() : sums);
    return Registers(sums);
  }

 private:
  unsigned step() const { return kStepBytes / shape_.elementBytes; }

  /// What this group of warps multiplies for the result from `index` on.
  hopper::Matrix part(const SharedMatrix& matrix, unsigned (DotShape::*project)(unsigned) const,
                      unsigned index, unsigned alongK) const {
    SmallVector<unsigned> warps(llvm::Log2_32(kWarpsPerGroup));
    for (const unsigned basis : ArrayRef(layout_.threads).drop_front(kLaneBits + warps.size()))
      warps.push_back((shape_.*project)(basis));
    const Expr offset = matrix.linearOffsetOf(warps, (shape_.*project)(index) + alongK);
    return {program_.thread.sharedAddress(offset), matrix.layout(),
            matrix.layout().transposed == (project == &DotShape::inB)};
  }

  Registers widened(Registers elements) const {
    for (Expr& element : elements) {
      if (isNarrowFloat(element_)) {
        element = widen(target_, {element, element}, cast<FloatType>(element_))[0];
      } else if (!element.isFloat()) {
        element = element.resize(sums_[0].width(), /*isSigned=*/true);
      }
    }
    return elements;
  }

  Communication& program_;
  const Target& target_;
  DotOp op_;
  DotShape shape_;
  Type element_;
  FlatLayout layout_;
  /// Nothing if it is in registers.
  std::optional<SharedMatrix> a_;
  SharedMatrix b_;
  Registers sums_;
};

}  // namespace

Registers lowerDot(Communication& program, const Target& target, DotOp op) {
  Product product(program, target, op);
  if (op.getUnit() == kWgmma) return std::move(product).byWgmma();
  return op.getUnit() == kMma ? std::move(product).byMma() : std::move(product).byMultiplyAdds();
}

Registers lowerAwaitDot(Communication& program, AwaitDotOp op) {
  Registers sums = program.registersOf(op.getSource());
  hopper::awaitProducts(program.emit, 0, sums);
  return sums;
}

}  // namespace mlir::kiln

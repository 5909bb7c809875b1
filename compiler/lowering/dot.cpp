#include "compiler/lowering/dot.h"

#include "compiler/lowering/conversions.h"
#include "compiler/lowering/shared_matrix.h"
#include "compiler/targets/cuda/hopper/wgmma.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln {
namespace {

/// Multiply-adds take this much of K at a time, so that it is read in vectors.
constexpr unsigned kMultiplyAddDepth = 4;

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
        accumulator_(program.registersOf(op.getAccumulator())) {
    if (isa<SharedType>(op.getA().getType())) a_.emplace(program, op.getA());
  }

  Registers byMultiplyAdds() && {
    Emitter& emit = program_.emit;
    const unsigned depth = std::min(shape_.k, kMultiplyAddDepth);
    const FlatLayout left = shape_.factorsOfA(layout_, depth);
    const FlatLayout right = shape_.factorsOfB(layout_, depth);
    const unsigned unrolled = std::clamp<unsigned>(
        target_.abilities().unrolledMultiplyAdds / accumulator_.size(), depth, shape_.k);
    const auto addProducts = [&](MutableArrayRef<Value> totals, Expr first) {
      const Registers a = widened(a_->read(left, first));
      const Registers b = widened(b_.read(right, first * shape_.n));
      for (unsigned k = 0; k < depth; ++k) {
        for (const auto [reg, sum] : llvm::enumerate(totals)) {
          const unsigned index = layout_.indexOf(reg);
          const Expr x = a[left.registerOf(shape_.inA(index) + k)];
          const Expr y = b[right.registerOf(shape_.inB(index) + k * shape_.n)];
          sum = x.isFloat() ? fma(x, y, emit(sum)) : x * y + emit(sum);
        }
      }
    };
    const auto buildIteration = [&](ValueRange arguments) {
      SmallVector<Value> totals(arguments.drop_front());
      for (unsigned k = 0; k < unrolled; k += depth)
        addProducts(totals, emit(arguments[0]) * unrolled | k);
      scf::YieldOp::create(emit, totals);
    };
    const Expr count = emit.constant(emit.getI32Type(), shape_.k / unrolled);
    return llvm::map_to_vector(
        emit.repeat(count, llvm::to_vector_of<Value>(accumulator_), buildIteration),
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
      Expr* fragment = accumulator_.begin();
      for (size_t row = 0; row < a.size(); row += kFragmentWords) {
        for (size_t column = 0; column < b.size(); column += 2, fragment += kFragmentWords) {
          program_.thread.multiplyFragments(element_, ArrayRef(a).slice(row, kFragmentWords),
                                            ArrayRef(b).slice(column, 2),
                                            {fragment, kFragmentWords});
        }
      }
    }
    return std::move(accumulator_);
  }

 private:
  unsigned step() const { return kStepBytes / shape_.elementBytes; }

  Registers widened(Registers elements) const {
    for (Expr& element : elements) {
      if (isNarrowFloat(element_)) {
        element = widen(target_, {element, element}, cast<FloatType>(element_))[0];
      } else if (!element.isFloat()) {
        element = element.resize(accumulator_[0].width(), /*isSigned=*/true);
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
  Registers accumulator_;
};

}  // namespace

Registers lowerDot(Communication& program, const Target& target, DotOp op) {
  if (op.getUnit() == DotUnit::wgmma) return hopper::lowerWgmma(program, op);
  Product product(program, target, op);
  return op.getUnit() == DotUnit::mma ? std::move(product).byMma()
                                      : std::move(product).byMultiplyAdds();
}

}  // namespace mlir::kiln

#include "compiler/targets/cpu/reduction.h"

#include "compiler/targets/cpu/elementwise.h"

namespace mlir::kiln::cpu {

Reduction::Reduction(TileValues& values, ReduceOp op, const Place& place, ArrayRef<Buffer> results,
                     bool fuses)
    : values_(values),
      op_(op),
      place_(place),
      results_(results),
      fuses_(fuses),
      axisBits_(bitsOfDimension(shapeOf(op.getSources()[0].getType()), op.getAxis())),
      isAlongRow_(!place.inner.empty() && (place.innerBits() & ~axisBits_) == 0) {
  for (unsigned i = 0; i < results.size(); ++i) {
    Operation* combiner = plainCombiner(i);
    if (isa_and_present<arith::AddFOp>(combiner)) {
      identities_.push_back(values.emit.getFloatAttr(results[i].element, -0.0));
    } else if (isa_and_present<arith::AddIOp, arith::MaximumFOp, arith::MinimumFOp, arith::MaxSIOp,
                               arith::MinSIOp>(combiner)) {
      identities_.push_back(*arith::getNeutralElement(combiner));
    }
  }
  if (identities_.size() != results.size()) identities_.clear();
}

Operation* Reduction::plainCombiner(unsigned result) const {
  Block& body = op_.getCombiner().front();
  Operation* op = body.getTerminator()->getOperand(result).getDefiningOp();
  const std::array<Value, 2> arguments{body.getArgument(result),
                                       body.getArgument(result + results_.size())};
  return op != nullptr && llvm::equal(op->getOperands(), arguments) ? op : nullptr;
}

SmallVector<Value> Reduction::start() const {
  SmallVector<Value> carried;
  for (size_t i = 0; isAlongRow_ && i < results_.size(); ++i) {
    const TypedAttr first =
        identities_.empty() ? values_.emit.getZeroAttr(results_[i].element) : identities_[i];
    carried.push_back(splat(values_.emit.constant(first), place_.numLanes()));
  }
  return carried;
}

SmallVector<Value> Reduction::step(ValueRange carried, const Place& place) const {
  Emitter& emit = values_.emit;
  if (!isAlongRow_) {
    addToResults(
        llvm::map_to_vector<2>(op_.getSources(), [&](Value x) { return values_.get(x, place); }),
        place);
    return {};
  }
  Element totals = llvm::map_to_vector<2>(carried, [&](Value x) { return emit(x); });
  const unsigned count = place.numLanes() / place_.numLanes();
  for (unsigned piece = 0; piece < count; ++piece) {
    const auto currentPiece = [&](Value x) {
      return emit(pieceOf(emit, values_.get(x, place), piece, count));
    };
    if (piece != 0 || !identities_.empty()) {
      totals = addPiece(totals, currentPiece);
      continue;
    }
    const Element next = llvm::map_to_vector<2>(op_.getSources(), currentPiece);
    const SmallVector<Value> chosen = emit.choose(
        equal(emit(values_.counters.inner), 0), [&] { return llvm::to_vector_of<Value>(next); },
        [&] { return llvm::to_vector_of<Value>(combine(totals, next)); });
    llvm::transform(chosen, totals.begin(), std::ref(emit));
  }
  return llvm::to_vector_of<Value>(totals);
}

Reduction::Element Reduction::addPiece(const Element& totals,
                                       function_ref<Expr(Value)> pieceOf) const {
  Element combined = combine(totals, llvm::map_to_vector<2>(op_.getSources(), pieceOf));
  for (unsigned i = 0; fuses_ && i < combined.size(); ++i) {
    if (isa_and_present<arith::AddFOp>(plainCombiner(i)))
      combined[i] = addProduct(op_.getSources()[i], totals[i], pieceOf).value_or(combined[i]);
  }
  return combined;
}

/// A product whose only use is the sum, perhaps under a mask, is fused with it.
std::optional<Expr> Reduction::addProduct(Value source, Expr total,
                                          function_ref<Expr(Value)> pieceOf) const {
  if (!source.hasOneUse() || values_.bufferOf(source) != nullptr) return std::nullopt;
  if (auto masked = source.getDefiningOp<arith::SelectOp>();
      masked && isZeros(masked.getFalseValue())) {
    const std::optional<Expr> sum = addProduct(masked.getTrueValue(), total, pieceOf);
    if (!sum) return sum;
    const Expr mask = pieceOf(masked.getCondition());
    // Adding the 0 turns -0 into +0.
    return constantMask(mask) == false ? total + 0 : select(mask, *sum, total + 0);
  }
  auto product = source.getDefiningOp<arith::MulFOp>();
  if (!product || product->hasAttr(kExactAttr)) return std::nullopt;
  return fma(pieceOf(product.getLhs()), pieceOf(product.getRhs()), total);
}

void Reduction::finish(ValueRange carried) const {
  if (!isAlongRow_) return;
  addToResults(llvm::map_to_vector<2>(carried, [&](Value x) { return values_.emit(x); }),
               place_.without(place_.innerBits()));
}

void Reduction::addToResults(Element element, Place place) const {
  for (unsigned bits = place.laneBits() & axisBits_; bits != 0; bits &= bits - 1) {
    const unsigned bit = bits & -bits;
    unsigned distance = 1;
    while (place.offsetOf(distance) != bit) distance *= 2;
    const auto half = [&](unsigned first) {
      return llvm::map_to_vector<2>(element, [&](Expr x) {
        return pickLanes(x, lanesOf(x) / 2,
                         [&](unsigned lane) { return first + lane + lane / distance * distance; });
      });
    };
    element = combine(half(0), half(distance));
    place = place.without(bit);
  }

  Emitter& emit = values_.emit;
  const Place target = place.mapped(dropping(shapeOf(op_.getSources()[0].getType()), axisBits_));
  SmallVector<Value> totals(element.begin(), element.end());
  if (const Place onAxis = place.without(~axisBits_); onAxis != place.without(~0U)) {
    const auto addToEarlier = [&] {
      const Element earlier = llvm::map_to_vector<2>(
          results_, [&](const Buffer& result) { return result.read(target, values_.counters); });
      return llvm::to_vector_of<Value>(combine(earlier, element));
    };
    totals = emit.choose(
        equal(onAxis.index(emit, values_.counters), 0), [&] { return totals; }, addToEarlier);
  }
  for (const auto [result, total] : llvm::zip(results_, totals))
    result.write(target, values_.counters, emit(total));
}

Reduction::Element Reduction::combine(const Element& earlier, const Element& later) const {
  Block& body = op_.getCombiner().front();
  const unsigned lanes = lanesOf(earlier[0]);
  DenseMap<Value, Value> built;
  for (const auto [argument, x] :
       llvm::zip(body.getArguments(), llvm::concat<const Expr>(earlier, later)))
    built[argument] = x;
  const auto operandsOf = [&](Operation* op) {
    return llvm::map_to_vector<2>(op->getOperands(), [&](Value x) {
      return built.contains(x) ? values_.emit(built[x]) : splat(values_.get(x), lanes);
    });
  };
  for (Operation& op : body.without_terminator()) {
    const Expr result = op.getNumOperands() == 0
                            ? splat(values_.compute(&op), lanes)
                            : buildElementwise(&op, operandsOf(&op), values_.machine, values_.axes);
    built[op.getResult(0)] = result;
  }
  return operandsOf(body.getTerminator());
}

}  // namespace mlir::kiln::cpu

#include "compiler/lowering/reduction.h"

namespace mlir::kiln {
namespace {

/// With more warps than this, each lane reads one partial result rather than all of them.
constexpr unsigned kMaxPartialsRead = 8;

/// Whether swapping its two elements changes no bit of the result.
bool isSymmetric(Block& combiner) {
  const unsigned count = combiner.getNumArguments() / 2;
  return llvm::all_of(combiner.getTerminator()->getOpOperands(), [&](OpOperand& result) {
    Operation* op = result.get().getDefiningOp();
    const std::array<Value, 2> arguments{combiner.getArgument(result.getOperandNumber()),
                                         combiner.getArgument(result.getOperandNumber() + count)};
    return op != nullptr && op->hasTrait<OpTrait::IsCommutative>() &&
           std::is_permutation(arguments.begin(), arguments.end(), op->operand_begin(),
                               op->operand_end());
  });
}

/// Bases that number the threads by the given bits of their id alone, in steps of `step`.
std::vector<unsigned> numbering(unsigned threadBits, unsigned step = 1) {
  std::vector<unsigned> bases(llvm::bit_width(threadBits));
  for (const auto [bit, basis] : llvm::enumerate(bases))
    basis = (threadBits >> bit & 1) != 0 ? std::exchange(step, 2 * step) : 0;
  return bases;
}

/// The lowest of the index's `bits`, as far as a `Reduction` takes them in ascending order.
unsigned ascendingBits(const FlatLayout& layout, unsigned bits) {
  unsigned taken = 0;
  for (const unsigned basis : llvm::concat<const unsigned>(layout.registers, layout.threads)) {
    const unsigned rest = bits ^ taken;
    if (basis == (rest & -rest)) taken |= basis;
  }
  return taken;
}

/// Combines along some bits of the index: those of the registers, the lanes and the warps in turn.
class Reduction {
 public:
  Reduction(Communication& program, ReduceOp op, Combiner combine, const FlatLayout& layout,
            unsigned axis)
      : program_(program),
        combine_(combine),
        symmetric_(isSymmetric(op.getCombiner().front())),
        layout_(layout),
        axis_(axis),
        lanes_(layout_.threadBitsIn(axis_) % kWarpSize),
        warps_(layout_.threadBitsIn(axis_) - lanes_) {}

  SmallVector<Element> run(ArrayRef<Element> elements) {
    SmallVector<Element> results;
    const unsigned registers = layout_.registerOf(axis_);
    for (unsigned first = 0; first < layout_.numRegisters(); ++first) {
      if ((first & registers) != 0) continue;
      SmallVector<Element> terms;
      for (unsigned reg = 0; terms.empty() || reg != 0; reg = (reg - registers) & registers)
        terms.push_back(elements[first | reg]);
      results.push_back(acrossLanes(pairwise(terms), lanes_));
    }
    if (warps_ == 0) return results;

    unsigned bytes = 0;
    for (const Expr scalar : results[0]) bytes += slotBytes(scalar);
    const size_t atOnce = std::max(Communication::kWantedBytes / bytes, 1U);
    for (size_t first = 0; first < results.size(); first += atOnce)
      acrossWarps(MutableArrayRef(results).drop_front(first).take_front(atOnce), bytes);
    return results;
  }

 private:
  Element pairwise(ArrayRef<Element> terms) const {
    if (terms.size() == 1) return terms[0];
    const Element earlier = pairwise(terms.take_front(terms.size() / 2));
    return combine_(earlier, pairwise(terms.drop_front(terms.size() / 2)));
  }

  /// Both lanes of a pair combine in the same order, so that a scalar is the same in every thread.
  Element acrossLanes(Element partial, unsigned laneBits) const {
    for (unsigned bit = 1; bit < kWarpSize; bit *= 2) {
      if ((laneBits & bit) == 0) continue;
      Element other;
      for (const auto [i, scalar] : llvm::enumerate(partial))
        other.push_back(i != 0 && Value(scalar) == Value(partial[i - 1])
                            ? other.back()
                            : program_.shuffleXor(scalar, bit));
      for (size_t i = 0; !symmetric_ && i < partial.size(); ++i) {
        const Expr isEarlier = program_.values.hasNoneOf(bit);
        const Expr earlier = select(isEarlier, partial[i], other[i]);
        other[i] = select(isEarlier, other[i], partial[i]);
        partial[i] = earlier;
      }
      partial = combine_(partial, other);
    }
    return partial;
  }

  unsigned numPartials() const { return 1U << llvm::popcount(warps_); }
  /// The threads' bits that tell results apart.
  unsigned distinct() const { return layout_.threadBitsIn(~axis_); }
  /// For one register of one tile, in all threads.
  unsigned slotBytes(Expr scalar) const {
    return llvm::alignTo(
        (numPartials() << llvm::popcount(distinct())) * Communication::bytesOf(scalar.getType()),
        kVectorBytes);
  }

  void acrossWarps(MutableArrayRef<Element> elements, unsigned bytesEach) const {
    ThreadValues& values = program_.values;
    const Expr memory = program_.acquire(bytesEach * elements.size());
    SmallVector<Element> slots;
    unsigned offset = 0;
    for (const Element& element : elements) {
      Element& elementSlots = slots.emplace_back();
      for (const Expr scalar : element)
        elementSlots.push_back(values.advance(
            memory, values.threadId().constant(std::exchange(offset, offset + slotBytes(scalar))),
            1));
    }
    const Expr row = values.ofThread(numbering(distinct(), numPartials()));
    const unsigned alike = lanes_ | layout_.redundantThreadBits();
    program_.inThreadsWithout(alike, [&] {
      const Expr index = row + values.ofThread(numbering(warps_));
      for (const auto [element, elementSlots] : llvm::zip(elements, slots)) {
        for (const auto [scalar, slot] : llvm::zip(element, elementSlots))
          program_.write(slot, index, scalar);
      }
    });
    program_.thread.barrier();

    // Lanes that want the same result share the reading.
    unsigned sharing = numPartials() > kMaxPartialsRead ? alike % kWarpSize : 0;
    while (llvm::popcount(sharing) > llvm::popcount(warps_)) sharing &= sharing - 1;
    const unsigned count = numPartials() >> llvm::popcount(sharing);
    const Expr first = row + values.ofThread(numbering(sharing, count));
    for (const auto [element, elementSlots] : llvm::zip(elements, slots)) {
      SmallVector<Element> terms(count);
      for (const auto [scalar, slot] : llvm::zip(element, elementSlots)) {
        const unsigned width =
            std::min(count, kVectorBytes / Communication::bytesOf(scalar.getType()));
        for (unsigned i = 0; i < count;) {
          for (const Expr term : program_.read(slot, first + i, scalar.getType(), width))
            terms[i++].push_back(term);
        }
      }
      element = acrossLanes(pairwise(terms), sharing);
    }
  }

  Communication& program_;
  Combiner combine_;
  bool symmetric_;
  FlatLayout layout_;
  /// The axis in the tile's index, and in the thread's id.
  unsigned axis_;
  unsigned lanes_;
  unsigned warps_;
};

}  // namespace

SmallVector<Element> lowerReduce(Communication& program, ReduceOp op, Combiner combine) {
  const Type type = op.getSources()[0].getType();
  FlatLayout layout = flatLayoutOf(type, op);
  SmallVector<Element> elements(layout.numRegisters());
  for (const auto [reg, element] : llvm::enumerate(elements)) {
    for (const Value tile : op.getSources()) element.push_back(program.values.get(tile, reg));
  }
  const bool isOrdered = program.emit.module()->hasAttr(kOrdersReductionsAttr);
  for (unsigned rest = bitsOfDimension(shapeOf(type), op.getAxis()); rest != 0;) {
    const unsigned bits = isOrdered ? ascendingBits(layout, rest) : rest;
    elements = Reduction(program, op, combine, layout, bits).run(elements);
    std::erase_if(layout.registers, [&](unsigned basis) { return (basis & bits) != 0; });
    for (unsigned& basis : layout.threads) basis &= ~bits;
    rest ^= bits;
  }
  return elements;
}

}  // namespace mlir::kiln

#include "compiler/lowering/movement.h"

#include <numeric>

#include "compiler/layout/staging.h"

namespace mlir::kiln {
namespace {

/// Each exchange of a register bit for a lane bit shuffles half of the registers. Beyond these,
/// shared memory takes fewer instructions.
constexpr unsigned kMaxTrades = 2;

Registers renamed(const Registers& source, const FlatLayout& from, const FlatLayout& to) {
  Registers result;
  for (unsigned reg = 0; reg < to.numRegisters(); ++reg)
    result.push_back(source[from.registerOf(to.indexOf(reg))]);
  return result;
}

/// A 2 x 2 transposition: of each pair of registers, a thread keeps the one that its lane bit
/// names.
void trade(Communication& program, Registers& elements, unsigned registerBit, unsigned laneBit) {
  const Expr isLow = program.values.hasNoneOf(laneBit);
  for (unsigned low = 0; low < elements.size(); ++low) {
    if ((low & registerBit) != 0) continue;
    Expr& high = elements[low | registerBit];
    const Expr received = program.shuffleXor(select(isLow, high, elements[low]), laneBit);
    elements[low] = select(isLow, elements[low], received);
    high = select(isLow, received, high);
  }
}

bool isNarrow(Expr element) {
  return element.getType().isInteger(8) || element.getType().isInteger(16);
}

/// Neighbours that stay together move as one element of twice the size.
Registers inPairs(Communication& program, const Registers& elements, FlatLayout from,
                  FlatLayout to) {
  const unsigned bits = elements[0].width();
  Registers pairs;
  for (size_t i = 0; i < elements.size(); i += 2)
    pairs.push_back(elements[i].resize(2 * bits) | elements[i + 1].resize(2 * bits) << bits);
  for (FlatLayout* layout : {&from, &to}) layout->registers.erase(layout->registers.begin());
  Registers moved;
  for (const Expr pair : convertLayout(program, pairs, from, to))
    moved.append({pair.resize(bits), (pair >> bits).resize(bits)});
  return moved;
}

std::optional<Registers> byShuffles(Communication& program, Registers elements, FlatLayout from,
                                    const FlatLayout& to) {
  const ArrayRef<unsigned> lanes = ArrayRef(to.threads).take_front(kLaneBits);
  const auto becomesLane = [&](unsigned basis) { return llvm::is_contained(lanes, basis); };
  if (ArrayRef(from.threads).drop_front(kLaneBits) != ArrayRef(to.threads).drop_front(kLaneBits) ||
      from.registers.size() != to.registers.size() ||
      llvm::count_if(from.registers, becomesLane) > kMaxTrades)
    return std::nullopt;
  if (isNarrow(elements[0]) && !from.registers.empty() && from.registers[0] == to.registers[0])
    return inPairs(program, elements, from, to);

  for (const auto [bit, basis] : llvm::enumerate(from.registers)) {
    if (!becomesLane(basis)) continue;
    const auto leaves = [&](unsigned lane) {
      return llvm::is_contained(to.registers, from.threads[lane]);
    };
    unsigned lane = llvm::find(lanes, basis) - lanes.begin();
    if (!leaves(lane)) lane = *llvm::find_if(llvm::seq(kLaneBits), leaves);
    trade(program, elements, 1U << bit, 1U << lane);
    std::swap(basis, from.threads[lane]);
  }
  if (from.threads != to.threads) {
    const Expr lane = program.values.ofThread(
        llvm::map_to_vector(lanes, [&](unsigned basis) { return from.threadBitsIn(basis); }));
    for (Expr& element : elements) element = program.shuffle(element, lane);
  }
  return renamed(elements, from, to);
}

}  // namespace

Registers throughSharedMemory(Communication& program, const Registers& source,
                              const FlatLayout& from, const FlatLayout& to, unsigned indexMask) {
  const Type scalar = source[0].getType();
  const unsigned bytes = Communication::bytesOf(scalar);
  const Staging staging = Staging::plan(from, to, bytes, Communication::kWantedBytes);
  const auto addressOf = [&](unsigned index) { return combineBases(staging.address, index); };
  const unsigned pieceBits = combineBases(staging.pieceBases, ~0U);

  // Calls `access` with each vector's address and registers.
  const auto forEachVector = [&](const FlatLayout& layout, unsigned numBits, unsigned piece,
                                 unsigned mask, auto access) {
    const SmallVector<unsigned> bases = llvm::map_to_vector(layout.threads, addressOf);
    const Expr threadAddress = program.values.ofThread(bases) ^ addressOf(mask);
    const unsigned threadAddressBits =
        std::accumulate(bases.begin(), bases.end(), addressOf(mask), std::bit_or());
    const unsigned vectorBits = combineBases(staging.vector, (1U << numBits) - 1);
    for (unsigned reg = 0; reg < layout.numRegisters(); ++reg) {
      const unsigned index = layout.indexOf(reg);
      if ((index & (pieceBits | vectorBits)) != layout.indexOf(layout.registerOf(piece))) continue;
      SmallVector<unsigned> registers;
      for (unsigned i = 0; i < 1U << numBits; ++i)
        registers.push_back(layout.registerOf(index | combineBases(staging.vector, i)));
      // What can be added rather than xored becomes the instruction's own offset.
      access((threadAddress ^ (addressOf(index) & threadAddressBits)) +
                 (addressOf(index) & ~threadAddressBits),
             registers);
    }
  };

  Registers result(to.numRegisters(), source[0]);
  for (unsigned number = 0; number < 1U << staging.pieceBases.size(); ++number) {
    const unsigned piece = combineBases(staging.pieceBases, number);
    const Expr memory = program.acquire(staging.numElements * bytes);
    if (program.failed()) break;
    const Expr idleBits =
        program.values.threadId() & (from.redundantThreadBits() | from.threadBitsIn(pieceBits));
    program.emit.when(equal(idleBits, from.threadBitsIn(piece)), [&] {
      forEachVector(
          from, staging.vector.size(), piece, 0, [&](Expr address, ArrayRef<unsigned> registers) {
            program.write(memory, address, llvm::map_to_vector(registers, [&](unsigned reg) {
                            return source[reg];
                          }));
          });
    });
    program.thread.barrier();
    forEachVector(
        to, staging.numLoadBits, piece, indexMask, [&](Expr address, ArrayRef<unsigned> registers) {
          for (const auto [reg, element] :
               llvm::zip(registers, program.read(memory, address, scalar, registers.size())))
            result[reg] = element;
        });
  }
  return result;
}

Registers convertLayout(Communication& program, const Registers& source, const FlatLayout& from,
                        const FlatLayout& to) {
  if (from.threads == to.threads) return renamed(source, from, to);
  if (std::optional<Registers> shuffled = byShuffles(program, source, from, to)) return *shuffled;
  return throughSharedMemory(program, source, from, to);
}

Registers lowerExchange(Communication& program, ExchangeOp op) {
  const FlatLayout layout = flatLayoutOf(op.getType(), op);
  const Registers source = program.registersOf(op.getSource());
  Registers result;
  for (unsigned reg = 0; reg < source.size(); ++reg)
    result.push_back(source[reg ^ layout.registerOf(op.getMask())]);
  const unsigned threadBits = layout.threadBitsIn(op.getMask());
  if (threadBits >= kWarpSize)
    return throughSharedMemory(program, result, layout, layout, layout.indexOf(0, threadBits));
  for (Expr& element : result)
    element = threadBits == 0 ? element : program.shuffleXor(element, threadBits);
  return result;
}

Registers lowerGather(Communication& program, GatherOp op) {
  const RankedTensorType type = op.getSource().getType();
  const FlatLayout from = flatLayoutOf(type, op);
  const Registers source = program.registersOf(op.getSource());
  const Registers indices = program.registersOf(op.getIndices());
  const Type scalar = source[0].getType();
  const Expr memory = program.acquire(type.getNumElements() * Communication::bytesOf(scalar));
  program.inThreadsWithout(from.redundantThreadBits(), [&] {
    const Expr writeBase = program.values.ofThread(from.threads);
    for (const auto [reg, element] : llvm::enumerate(source))
      program.write(memory, writeBase + from.indexOf(reg), element);
  });
  program.thread.barrier();

  // From the result's index to the source's, but for the axis.
  const ArrayRef<int64_t> shape = op.getType().getShape();
  const unsigned step = ShapedType::getNumElements(shape.drop_front(op.getAxis() + 1));
  const unsigned length = type.getDimSize(op.getAxis());
  BitMap map = dropping(shape, bitsOfDimension(shape, op.getAxis()));
  for (unsigned& bit : map) bit *= bit >= step ? length : 1;

  const FlatLayout to = flatLayoutOf(op.getType(), op);
  const Expr readBase = program.values.ofThread(to.project(map).threads);
  Registers result;
  for (const auto [reg, index] : llvm::enumerate(indices))
    result.push_back(program.read(
        memory, readBase + (index & (length - 1)) * step + combineBases(map, to.indexOf(reg)),
        scalar)[0]);
  return result;
}

}  // namespace mlir::kiln

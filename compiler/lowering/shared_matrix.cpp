#include "compiler/lowering/shared_matrix.h"

#include <numeric>

namespace mlir::kiln {

SharedMatrix::SharedMatrix(Communication& program, Value matrix)
    : program_(program),
      start_(program.values.get(matrix, 0)),
      scalar_(program.values.scalarType(cast<SharedType>(matrix.getType()).getElementType())),
      layout_(sharedLayoutOf(matrix.getType())),
      address_(layout_.address()) {}

Expr SharedMatrix::offsetOf(ArrayRef<unsigned> threads, unsigned index,
                            std::optional<Expr> shift) const {
  const auto bases =
      llvm::map_to_vector(threads, [&](unsigned basis) { return combineBases(address_, basis); });
  Expr threadOffset = program_.values.ofThread(bases);
  unsigned threadOffsetBits = std::accumulate(bases.begin(), bases.end(), 0U, std::bit_or());
  if (shift) {
    threadOffset = threadOffset ^ combineBases(address_, *shift);
    threadOffsetBits |= 7 * kVectorBytes;
  }
  // What can be added rather than xored becomes the instruction's own offset.
  const unsigned offset = combineBases(address_, index);
  return start_ + (threadOffset ^ (offset & threadOffsetBits)) + (offset & ~threadOffsetBits);
}

Expr SharedMatrix::offsetOf(const FlatLayout& layout, unsigned reg) const {
  return offsetOf(layout.threads, layout.indexOf(reg));
}

Expr SharedMatrix::linearOffsetOf(ArrayRef<unsigned> warps, unsigned index) const {
  const BitMap linear = layout_.linear();
  const auto bases =
      llvm::map_to_vector(warps, [&](unsigned basis) { return combineBases(linear, basis); });
  return start_ + combineBases(bases, program_.thread.warpId()) + combineBases(linear, index);
}

void SharedMatrix::forEachVector(const FlatLayout& layout,
                                 function_ref<void(ArrayRef<unsigned>)> access) const {
  SmallVector<unsigned> within;
  for (unsigned bytes = layout_.elementBytes; bytes < kVectorBytes; bytes *= 2) {
    const auto found = llvm::find_if(
        layout.registers, [&](unsigned basis) { return combineBases(address_, basis) == bytes; });
    if (found == layout.registers.end()) break;
    within.push_back(1U << (found - layout.registers.begin()));
  }
  for (unsigned first = 0; first < layout.numRegisters(); ++first) {
    if ((first & combineBases(within, ~0U)) != 0) continue;
    access(llvm::map_to_vector(llvm::seq(1U << within.size()),
                               [&](unsigned i) { return first | combineBases(within, i); }));
  }
}

void SharedMatrix::write(const FlatLayout& layout, const Registers& elements) const {
  program_.inThreadsWithout(layout.redundantThreadBits(), [&] {
    forEachVector(layout, [&](ArrayRef<unsigned> registers) {
      program_.write(program_.at(offsetOf(layout, registers[0])), start_.constant(0),
                     llvm::map_to_vector(registers, [&](unsigned reg) { return elements[reg]; }));
    });
  });
}

Registers SharedMatrix::read(const FlatLayout& layout, std::optional<Expr> shift) const {
  Registers elements(layout.numRegisters(), start_);
  forEachVector(layout, [&](ArrayRef<unsigned> registers) {
    const Expr offset = offsetOf(layout.threads, layout.indexOf(registers[0]), shift);
    const Registers vector =
        program_.read(program_.at(offset), start_.constant(0), scalar_, registers.size());
    for (const auto [reg, element] : llvm::zip(registers, vector)) elements[reg] = element;
  });
  return elements;
}

// `ldmatrix` gives each lane a word of up to four matrices, whose rows are 16 bytes. The lanes name
// those rows, eight for each matrix. If K is across the rows, it can transpose 16-bit elements.
Registers SharedMatrix::readFragments(const FlatLayout& layout, unsigned shift) const {
  const ArrayRef<unsigned> lanes = ArrayRef(layout.threads).take_front(kLaneBits);
  const bool alongK = combineBases(address_, lanes[0]) == 4;
  if (!alongK && layout_.elementBytes != 2) return packWords(read(layout, start_.constant(shift)));

  const ArrayRef<unsigned> words =
      ArrayRef(layout.registers).drop_front(llvm::Log2_32(4 / layout_.elementBytes));
  SmallVector<unsigned> rows(lanes.drop_front(2));
  if (!alongK) rows = {layout.registers[0], lanes[0], lanes[1]};
  llvm::append_range(rows, words.take_front(2));
  rows.resize(kLaneBits);
  llvm::append_range(rows, ArrayRef(layout.threads).drop_front(kLaneBits));

  const unsigned count = 1U << words.take_front(2).size();
  Registers fragments;
  for (unsigned word = 0; word < 1U << words.size(); word += count) {
    llvm::append_range(
        fragments, program_.thread.loadMatrices(offsetOf(rows, shift | combineBases(words, word)),
                                                count, !alongK));
  }
  return fragments;
}

Registers packWords(ArrayRef<Expr> elements) {
  const unsigned bits = elements[0].width();
  Registers words;
  for (const auto [i, element] : llvm::enumerate(elements)) {
    const unsigned position = i * bits % 32;
    const Expr wide = element.bits().resize(32);
    if (position == 0) words.push_back(wide);
    if (position != 0) words.back() = words.back() | wide << position;
  }
  return words;
}

}  // namespace mlir::kiln

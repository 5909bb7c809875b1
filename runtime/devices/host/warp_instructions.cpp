#include "runtime/devices/host/warp_instructions.h"

#include <kiln/number.h>

#include <cstring>

#include "runtime/support/once_map.h"

namespace kiln {
namespace {

constinit Once<std::vector<float>> halves;

std::vector<float> decode_halves() {
  std::vector<float> all(1 << 16);
  for (std::size_t bits = 0; bits < all.size(); ++bits)
    all[bits] = static_cast<float>(Number::decode(bits, f16).to_double());
  return all;
}

/// Element number `index` of a word.
template <class Sum>
Sum element_of(std::uint32_t word, int index, DType dtype) {
  word >>= index * dtype.bits();
  if constexpr (std::is_integral_v<Sum>) {
    return static_cast<std::int8_t>(word);
  } else if (dtype == f16) {
    return halves.get(decode_halves)[word & 0xffff];
  } else {
    return std::bit_cast<float>(dtype == bf16 ? word << 16 : word & ~0x1fffU);
  }
}

}  // namespace

void WarpInstructions::reset(std::uint32_t num_threads) {
  if (copies_.size() < num_threads) copies_.resize(num_threads);
  for (Copies& copies : copies_) copies.pending.clear();
}

void WarpInstructions::run(HostProgram& program, std::uint32_t thread, HostInstruction instruction,
                           std::uint64_t* operands) {
  Copies& copies = copies_[thread];
  if (instruction == HostInstruction::copy_async) {
    const auto [offset, address, bytes, live] =
        std::tie(operands[0], operands[1], operands[2], operands[3]);
    program.misaligned |= (offset | (live != 0 ? address : 0)) % bytes;
    // What the slot held is gone from now on.
    std::memset(program.shared_memory + offset, 0xff, bytes);
    copies.pending.push_back({program.shared_memory + offset,
                              reinterpret_cast<const void*>(live != 0 ? address : 0), bytes,
                              copies.groups});
    return;
  }
  if (instruction == HostInstruction::await_copies) return await_copies(copies, operands[0]);
  if (instruction == HostInstruction::commit_copies) {
    ++copies.groups;
    return;
  }

  const unsigned lane = thread % num_lanes;
  std::copy_n(operands, given_[lane].size(), given_[lane].begin());
  meet_();
  if (lane == 0 && instruction == HostInstruction::shuffle) {
    for (unsigned i = 0; i < num_lanes; ++i) results_[i][0] = given_[given_[i][1] % num_lanes][0];
  } else if (lane == 0 && instruction == HostInstruction::load_matrices) {
    load_matrices(program);
  } else if (lane == 0) {
    const DType dtype = Binding(given_[0][10]).dtype();
    dtype == i8 ? multiply<std::uint32_t>(dtype) : multiply<float>(dtype);
  }
  std::copy_n(results_[lane].begin(), 4, operands);
}

void WarpInstructions::await_copies(Copies& copies, std::uint64_t pending) {
  for (; !copies.pending.empty() && copies.pending[0].group + pending < copies.groups;
       copies.pending.pop_front()) {
    const Copy& copy = copies.pending[0];
    copy.from != nullptr ? std::memcpy(copy.to, copy.from, copy.bytes)
                         : std::memset(copy.to, 0, copy.bytes);
  }
}

// Lanes 8i to 8i + 7 name the rows of matrix i, of 8 x 8 halves. Each four lanes get one row, or
// one column if it is transposed.
void WarpInstructions::load_matrices(HostProgram& program) {
  const bool transposed = given_[0][2] != 0;
  for (unsigned matrix = 0; matrix < given_[0][1]; ++matrix) {
    std::array<std::array<std::uint16_t, 8>, 8> halves{};
    for (unsigned row = 0; row < 8; ++row) {
      const std::uint32_t offset = given_[8 * matrix + row][0];
      program.misaligned |= offset % 16;
      std::memcpy(&halves[row], program.shared_memory + offset, 16);
    }
    for (unsigned lane = 0; lane < num_lanes; ++lane) {
      const auto half = [&](unsigned i) -> std::uint32_t {
        return transposed ? halves[lane % 4 * 2 + i][lane / 4] : halves[lane / 4][lane % 4 * 2 + i];
      };
      results_[lane][matrix] = half(0) | half(1) << 16;
    }
  }
}

// m16n8k16 for 16-bit floats, k8 for TF32 and k32 for i8. Each lane gives four words of A, two of B
// and four accumulators.
template <class Sum>
void WarpInstructions::multiply(DType operands) {
  const int per_word = 4 / operands.size();
  std::array<std::array<Sum, 32>, 16> a;
  std::array<std::array<Sum, 8>, 32> b;
  std::array<std::array<Sum, 8>, 16> accumulators;
  for (unsigned lane = 0; lane < num_lanes; ++lane) {
    const unsigned group = lane / 4;
    const unsigned member = lane % 4;
    for (unsigned word = 0; word < 4; ++word) {
      for (int i = 0; i < per_word; ++i) {
        a[group + word % 2 * 8][(member + word / 2 * 4) * per_word + i] =
            element_of<Sum>(given_[lane][word], i, operands);
        if (word < 2)
          b[(member + word * 4) * per_word + i][group] =
              element_of<Sum>(given_[lane][4 + word], i, operands);
      }
      accumulators[group + word / 2 * 8][2 * member + word % 2] =
          std::bit_cast<Sum>(given_[lane][6 + word]);
    }
  }
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 8 * per_word; ++k) {
      for (int column = 0; column < 8; ++column)
        accumulators[row][column] += a[row][k] * b[k][column];
    }
  }
  for (unsigned lane = 0; lane < num_lanes; ++lane) {
    for (unsigned word = 0; word < 4; ++word)
      results_[lane][word] = std::bit_cast<std::uint32_t>(
          accumulators[lane / 4 + word / 2 * 8][lane % 4 * 2 + word % 2]);
  }
}

}  // namespace kiln

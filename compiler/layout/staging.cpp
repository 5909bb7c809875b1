#include "compiler/layout/staging.h"

#include <algorithm>
#include <bit>

namespace mlir::kiln {
namespace {

constexpr unsigned kAccessBytes = 16;
constexpr unsigned kBankBytes = 4;
constexpr unsigned kAllBanksBytes = 128;

bool has(std::span<const unsigned> bases, unsigned basis) {
  return std::ranges::count(bases, basis) != 0;
}

/// `order` has the bit of the index that is each bit of the address.
void swizzle(Staging& staging, std::span<const unsigned> order, const FlatLayout& to,
             unsigned elementBytes) {
  // Wide loads are served for a part of the warp at a time.
  const unsigned loadBytes = std::max(elementBytes << staging.numLoadBits, kBankBytes);
  const auto lanes = std::span(to.threads).first(std::countr_zero(kAllBanksBytes / loadBytes));
  const auto numBankBits =
      static_cast<std::size_t>(std::countr_zero(kAllBanksBytes / elementBytes));
  std::size_t slot = std::max<std::size_t>(
      staging.vector.size(), std::countr_zero(std::max(kBankBytes / elementBytes, 1U)));
  for (std::size_t high = numBankBits; high < order.size(); ++high) {
    if (!has(lanes, order[high])) continue;
    while (slot < numBankBits && has(lanes, order[slot])) ++slot;
    if (slot < numBankBits) staging.address[std::countr_zero(order[high])] |= 1U << slot++;
  }
}

}  // namespace

Staging Staging::plan(const FlatLayout& from, const FlatLayout& to, unsigned elementBytes,
                      unsigned wantedBytes) {
  const auto isCommon = [&](unsigned basis) { return has(to.registers, basis); };
  std::vector<unsigned> registers;
  std::ranges::copy_if(from.registers, std::back_inserter(registers), isCommon);
  std::size_t numCommon = registers.size();
  std::ranges::remove_copy_if(from.registers, std::back_inserter(registers), isCommon);
  std::vector<unsigned> threads = from.threads;
  std::erase(threads, 0);

  Staging staging;
  staging.address.resize(registers.size() + threads.size());
  staging.numElements = 1U << staging.address.size();
  for (; numCommon != 0 && staging.numElements * elementBytes > wantedBytes;
       staging.numElements /= 2) {
    staging.pieceBases.push_back(registers[--numCommon]);
    std::erase(registers, staging.pieceBases.back());
  }
  // Only half of the threads write each such piece, so this is only for a tile that must be cut.
  for (std::size_t i = to.registers.size();
       i-- > 0 && staging.numElements * elementBytes > 2 * wantedBytes;) {
    if (std::erase(threads, to.registers[i]) == 0) continue;
    staging.pieceBases.push_back(to.registers[i]);
    staging.numElements /= 2;
  }
  const auto vectorEnd =
      registers.begin() + std::min<std::ptrdiff_t>(std::ssize(registers),
                                                   std::countr_zero(kAccessBytes / elementBytes));
  staging.vector.assign(registers.begin(), vectorEnd);
  staging.numLoadBits = std::min(numCommon, staging.vector.size());

  std::vector<unsigned> order = staging.vector;
  order.insert(order.end(), threads.begin(), threads.end());
  order.insert(order.end(), vectorEnd, registers.end());
  for (std::size_t bit = 0; bit < order.size(); ++bit)
    staging.address[std::countr_zero(order[bit])] = 1U << bit;
  swizzle(staging, order, to, elementBytes);
  return staging;
}

}  // namespace mlir::kiln

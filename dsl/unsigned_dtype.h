// The dtype through which the bits of another are moved unchanged.
#pragma once

#include <kiln/dtype.h>

namespace kiln {

/// The unsigned integer of 1, 2, 4 or 8 bytes.
constexpr DType unsigned_dtype(int bytes) {
  return std::array{u8, u16, u32, u64}[std::countr_zero(static_cast<unsigned>(bytes))];
}

}  // namespace kiln

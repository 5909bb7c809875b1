#include <kiln/operations.h>

#include <array>

namespace kiln {

const OpInfo& info(Op op) {
  static constexpr std::array table{
#define KILN_ROW(name, spelling, rule) OpInfo{#name, spelling, TypeRule::rule},
      KILN_OPERATIONS(KILN_ROW)
#undef KILN_ROW
  };
  return table[static_cast<std::size_t>(op)];
}

}  // namespace kiln

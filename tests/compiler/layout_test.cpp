#include <map>

#include "compiler/layout/linear_layout.h"
#include "tests/support/testing.h"

namespace {

using mlir::kiln::LinearLayout;
using Extents = std::vector<std::int64_t>;

TEST_CASE("the worked example of a linear layout") {
  const LinearLayout layout = LinearLayout::blocked(Extents{1024}, 0, 8, 4);
  CHECK(layout.apply(5, 2 * 32 + 3) == Extents{541});
  CHECK(layout.run(0) == 8);
  CHECK(layout.covers(Extents{1024}));
  CHECK_FALSE(layout.covers(Extents{2048}));
}

void check_by_enumeration(const Extents& shape, unsigned fast_dim, unsigned run, unsigned warps) {
  INFO(fmt::format("shape {} dim {} run {} warps {}", shape, fast_dim, run, warps));
  const LinearLayout layout = LinearLayout::blocked(shape, fast_dim, run, warps);
  std::map<Extents, int> owners;
  bool runs_are_consecutive = true;
  for (unsigned thread = 0; thread < 32 * warps; ++thread) {
    if ((thread & layout.redundantThreadBits()) != 0) continue;
    for (unsigned reg = 0; reg < layout.numRegisters(); ++reg) {
      ++owners[layout.apply(reg, thread)];
      const unsigned place = reg % layout.run(fast_dim);
      Extents expected = layout.apply(reg - place, thread);
      expected[fast_dim] += place;
      runs_are_consecutive = runs_are_consecutive && layout.apply(reg, thread) == expected;
    }
  }
  CHECK(std::ssize(owners) == kiln::Shape(shape).numel());
  CHECK(std::ranges::all_of(owners, [](const auto& owner) { return owner.second == 1; }));
  CHECK(runs_are_consecutive);
  CHECK(layout.run(fast_dim) >= std::min<std::int64_t>(run, shape[fast_dim]));
  CHECK(layout.covers(shape));
}

TEST_CASE("a blocked layout gives each element one owner") {
  for (const Extents& shape : {Extents{1}, {16}, {128}, {4096}, {4, 64}, {64, 32}, {2, 8, 16}}) {
    for (unsigned fast_dim = 0; fast_dim < shape.size(); ++fast_dim) {
      for (const unsigned run : {1, 4, 16}) {
        for (const unsigned warps : {1, 4, 32}) check_by_enumeration(shape, fast_dim, run, warps);
      }
    }
  }
}

}  // namespace

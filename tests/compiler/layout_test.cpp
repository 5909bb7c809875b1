#include <map>
#include <set>

#include "compiler/layout/dot_layout.h"
#include "compiler/layout/shared_layout.h"
#include "compiler/layout/staging.h"
#include "tests/support/testing.h"

namespace {

using mlir::kiln::DotShape;
using mlir::kiln::FlatLayout;
using mlir::kiln::LinearLayout;
using mlir::kiln::SharedLayout;
using mlir::kiln::Staging;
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

TEST_CASE("a projected layout gives each thread what its elements map to") {
  const Extents shape{8, 2, 32};
  const LinearLayout layout = LinearLayout::blocked(shape, 2, 4, 2);
  const FlatLayout flat = FlatLayout::of(layout, shape);
  CHECK(flat.withShape(shape) == layout);
  const auto permuting = mlir::kiln::inverse(mlir::kiln::unpermuting(shape, Extents{2, 0, 1}));
  const LinearLayout permuted = flat.project(permuting).withShape(Extents{32, 8, 2});
  const FlatLayout sliced =
      flat.project(mlir::kiln::dropping(shape, mlir::kiln::bitsOfDimension(shape, 0)));
  for (unsigned thread = 0; thread < 64; ++thread) {
    for (unsigned reg = 0; reg < layout.numRegisters(); ++reg) {
      const Extents at = layout.apply(reg, thread);
      CHECK(permuted.apply(reg, thread) == Extents{at[2], at[0], at[1]});
      const auto index = static_cast<unsigned>(at[1] * 32 + at[2]);
      CHECK(sliced.indexOf(sliced.registerOf(index), thread) == index);
    }
  }
}

/// The most words of one bank that the lanes which are served together ask for.
std::size_t bank_conflicts(const Staging& staging, const FlatLayout& layout, unsigned bytes,
                           std::size_t vector_bits) {
  const unsigned access = bytes << vector_bits;
  std::array<std::set<unsigned>, 32> words;
  for (unsigned lane = 0; lane < 128 / std::max(access, 4U); ++lane) {
    const unsigned first =
        mlir::kiln::combineBases(staging.address, layout.indexOf(0, lane)) * bytes;
    for (unsigned byte = first; byte < first + access; ++byte)
      words.at(byte / 4 % 32).insert(byte / 4);
  }
  return std::ranges::max(words, {}, &std::set<unsigned>::size).size();
}

TEST_CASE(
    "a transposition through shared memory has a place for each element, and few bank conflicts") {
  for (const Extents& shape : {Extents{64, 64}, {32, 128}, {256, 16}}) {
    for (const unsigned bytes : {2, 4, 8}) {
      for (const unsigned run : {1U, 16 / bytes}) {
        INFO(fmt::format("shape {}, {} bytes, run {}", shape, bytes, run));
        const FlatLayout from = FlatLayout::of(LinearLayout::blocked(shape, 0, run, 4), shape);
        const FlatLayout to = FlatLayout::of(LinearLayout::blocked(shape, 1, run, 4), shape);
        const Staging staging = Staging::plan(from, to, bytes, 48 << 10);
        std::set<unsigned> places;
        for (unsigned index = 0; index < 4096; ++index)
          places.insert(mlir::kiln::combineBases(staging.address, index));
        CHECK(places.size() == 4096);
        CHECK(*places.rbegin() == staging.numElements - 1);
        CHECK(bank_conflicts(staging, from, bytes, staging.vector.size()) == 1);
        // Single elements can be spread only over the writer's vectors, of which the banks hold 8.
        const bool is_the_example = shape[0] == 64 && run == 8;
        CHECK(bank_conflicts(staging, to, bytes, staging.numLoadBits) <= (is_the_example ? 1 : 4));
      }
    }
  }
}

TEST_CASE("multiply-adds share a product of any shape evenly") {
  for (unsigned choice = 0; choice < 9 * 9 * 4 * 4; ++choice) {
    const DotShape shape{1U << choice % 9, 1U << choice / 9 % 9, 16, 4};
    const unsigned num_warps = 1U << choice / 81 % 4;
    const unsigned orders = choice / 324;
    const FlatLayout layout = shape.forMultiplyAdds(num_warps, orders % 2 != 0, orders / 2 != 0);
    INFO(fmt::format("{} x {} on {} warps, orders {}", shape.m, shape.n, num_warps, orders));
    CHECK(layout.indexOf(~0U, ~0U) == shape.m * shape.n - 1);
    CHECK(layout.numRegisters() == std::max(shape.m * shape.n / (32 * num_warps), 1U));
  }
}

TEST_CASE("half a warp reads the factors of its multiply-adds with no bank conflict") {
  const auto conflicts = [](const FlatLayout& factors, const SharedLayout& matrix) {
    std::set<unsigned> vectors;
    std::set<unsigned> banks;
    for (unsigned lane = 0; lane < 16; ++lane) {
      const unsigned address = mlir::kiln::combineBases(matrix.address(), factors.indexOf(0, lane));
      vectors.insert(address / 16);
      banks.insert(address / 16 % 8);
    }
    return vectors.size() - banks.size();
  };
  for (const unsigned k : {16, 32}) {
    for (const bool a_along_k : {false, true}) {
      for (const bool b_along_k : {false, true}) {
        const DotShape shape{128, 128, k, 4};
        const FlatLayout sums = shape.forMultiplyAdds(8, a_along_k, b_along_k);
        CHECK(conflicts(shape.factorsOfA(sums, 4), {128, k, 4, !a_along_k}) == 0);
        CHECK(conflicts(shape.factorsOfB(sums, 4), {k, 128, 4, b_along_k}) == 0);
      }
    }
  }
}

}  // namespace

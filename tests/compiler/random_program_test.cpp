// KILN_TEST_SEED and KILN_TEST_PROGRAMS choose other programs, or more of them.
#include "tests/compiler/random_program.h"

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

/// Empty if there is none.
std::string first_difference(const RandomProgram& program) {
  const auto got = program.run(default_device());
  const auto want = program.run(Device::interpreter());
  for (std::size_t output = 0; output < want.size(); ++output) {
    const auto [g, w] = std::ranges::mismatch(got[output], want[output]);
    if (g != got[output].end())
      return fmt::format("output {}, element {}: {:#x}, not {:#x}", output, g - got[output].begin(),
                         *g, *w);
  }
  return "";
}

COMPILED_TEST("random programs agree with the interpreter") {
  const auto fails = [](const RandomProgram& program) {
    return !first_difference(program).empty();
  };
  const std::uint64_t first = setting("KILN_TEST_SEED", 0);
  for (std::uint64_t seed = first; seed < first + setting("KILN_TEST_PROGRAMS", 200); ++seed) {
    INFO("seed ", seed);
    const RandomProgram program(seed);
    const bool differs = fails(program);
    CHECK_FALSE(differs);
    if (!differs) continue;
    const RandomProgram least(program.shrunk(fails));
    MESSAGE(first_difference(least), " in the shrunk program of ", least.describe());
  }
}

TEST_CASE("a random program shrinks to what makes it fail") {
  const auto length = [](const RandomProgram& program) {
    return std::ranges::count(program.emit("sm_80", Stage::mlir), '\n');
  };
  const auto multiplies = [](const RandomProgram& program) {
    return program.emit("sm_80", Stage::mlir).find("arith.mulf") != std::string::npos;
  };
  std::uint64_t seed = 0;
  while (!multiplies(RandomProgram(seed)) || length(RandomProgram(seed)) < 300) ++seed;
  const RandomProgram program(seed);
  const RandomProgram::Plan plan = program.shrunk(multiplies);
  CHECK(multiplies(RandomProgram(plan)));
  CHECK(plan.programs * plan.num_warps == 1);
  CHECK(length(RandomProgram(plan)) < length(program));
}

}  // namespace
}  // namespace kiln::test

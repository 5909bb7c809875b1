// KILN_TEST_SEED and KILN_TEST_PROGRAMS choose other programs, or more of them.
#include "tests/compiler/random_program.h"

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

COMPILED_TEST("random programs agree with the interpreter") {
  const std::uint64_t first = setting("KILN_TEST_SEED", 0);
  for (std::uint64_t seed = first; seed < first + setting("KILN_TEST_PROGRAMS", 200); ++seed) {
    const RandomProgram program(seed);
    INFO(program.describe());
    const auto got = program.run(default_device());
    const auto want = program.run(Device::interpreter());
    for (std::size_t output = 0; output < want.size(); ++output) {
      const auto [g, w] = std::ranges::mismatch(got[output], want[output]);
      CHECK_MESSAGE(g == got[output].end(), fmt::format("output {}, element {}: {:#x}, not {:#x}",
                                                        output, g - got[output].begin(), *g, *w));
    }
  }
}

}  // namespace
}  // namespace kiln::test

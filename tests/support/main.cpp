// Runs the tests with an empty cache of their own. Without a GPU, its cases are counted as skipped.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <kiln/kiln.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tools/cli/process.h"

int main(int argc, char** argv) {
  const kiln::cli::TemporaryDirectory directory;
  setenv("KILN_CACHE_DIR", (directory / "cache").c_str(), /*overwrite=*/1);

  doctest::Context context(argc, argv);
  if (!kiln::devices().front().is_gpu()) {
    const std::string_view filter = argc == 2 ? argv[1] : "";
    if (filter == "--test-suite=cuda" || filter == "--test-suite=contention") {
      std::puts("Skipped: there is no GPU.");
      return 77;
    }
    context.addFilter("test-suite-exclude", "cuda,contention");
  }
  return context.run();
}

// The input is the values of --dtype, -D, --arch and --alignment, one on each line.
#include <kiln/dot.h>

#include "tests/fuzz/fuzz.h"
#include "tools/cli/variant_options.h"

void kiln::fuzz::parse(const std::string& input) {
  static const Kernel kernel(define_kernel(
      "kernel", "Ptr x, Ptr y, Index n, int SIZE, bool FLAG, DType TYPE, Precision PRECISION",
      +[](Ptr, Ptr, Index, int, bool, DType, Precision) {}));
  const std::vector<std::string> parts = parts_of(input, 4);
  may_refuse([&] {
    const cli::BindingOptions options({parts[0]}, {parts[1]});
    options.match("relu", {{"x", "f16"}}, {{"SIZE", "4"}});
    options.check_names({&kernel});
    for (const std::vector<Binding>& bindings : options.combinations(kernel.definition()))
      kernel.definition().describe(bindings);
  });
  may_refuse([&] { cli::parse_architectures({parts[2]}); });
  parse_alignment(parts[3]);
}

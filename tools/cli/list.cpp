#include <kiln/kernel.h>

#include "dsl/format.h"
#include "tools/cli/commands.h"
#include "tools/cli/load.h"

namespace kiln::cli {

void add_list(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("list", "List the kernels and their parameters");
  const auto files = std::make_shared<std::vector<std::string>>();
  add_load_option(command, *files);
  command.callback([files] {
    load_kernels(*files);
    for (const Kernel* kernel : all_kernels()) {
      fmt::print("{}  // {}\n", kernel->definition().signature(),
                 to_string(kernel->definition().location));
    }
  });
}

}  // namespace kiln::cli

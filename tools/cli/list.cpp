#include <kiln/case.h>
#include <kiln/formula.h>

#include "dsl/format.h"
#include "tools/cli/commands.h"
#include "tools/cli/load.h"

namespace kiln::cli {

void add_list(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "list", "List the kernels and formulas with their parameters, and the cases");
  const auto files = std::make_shared<std::vector<std::string>>();
  add_load_option(command, *files);
  command.callback([files] {
    load_kernels(*files);
    const std::vector<const Formula*> formulas = all_formulas();
    for (const Kernel* kernel : all_kernels()) {
      const auto formula = std::ranges::find(formulas, kernel->name(), &Formula::name);
      fmt::print("{}  // {}\n",
                 formula != formulas.end() ? (*formula)->definition().signature()
                                           : kernel->definition().signature(),
                 to_string(kernel->definition().location));
    }
    for (const testing::CaseDefinition* each : testing::all_cases())
      fmt::print("case {}  // {}\n", each->name, to_string(each->location));
  });
}

}  // namespace kiln::cli

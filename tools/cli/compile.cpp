#include <kiln/kernel.h>
#include <kiln/settings.h>

#include <map>

#include "dsl/format.h"
#include "tools/cli/commands.h"
#include "tools/cli/failure.h"
#include "tools/cli/load.h"
#include "tools/cli/output.h"
#include "tools/cli/variant_options.h"

namespace kiln::cli {
namespace {

struct CompileOptions {
  std::string name;
  std::vector<std::string> files;
  std::vector<std::string> dtypes;
  std::vector<std::string> constants;
  std::string architecture = "sm_90";
  std::string stage = "ptx";
  std::string alignment = "full";
  std::string indices = "regular";
  std::optional<int> num_warps;
  std::string output;
};

std::map<std::string, Stage> stages() {
  return {{"trace", Stage::trace},  {"mlir", Stage::mlir},    {"llvm", Stage::llvm},
          {"ptx", Stage::assembly}, {"asm", Stage::assembly}, {"report", Stage::report}};
}

void compile(const CompileOptions& options) {
  const std::vector<std::string> targets = parse_architectures({options.architecture});
  if (targets.size() != 1)
    throw Failure(exit_usage, "compile shows one variant; give --arch one architecture");
  const BindingOptions bindings(options.dtypes, options.constants);
  load_kernels(options.files);
  const Kernel& kernel = find_kernel(options.name);
  bindings.check_names({&kernel});
  const std::vector<Config> presets = kernel.presets();
  const auto combinations =
      bindings.combinations(kernel.definition(), presets.empty() ? Config{} : presets.front());
  if (combinations.size() != 1) {
    fail("compile shows one variant, but the options name {}; give each parameter one value",
         combinations.size());
  }
  const std::string text = kernel.emit(
      {combinations[0], targets[0], parse_alignment(options.alignment), options.num_warps,
       settings().fuse_multiply_add, settings().line_info, parse_index_form(options.indices)},
      stages().at(options.stage));
  options.output.empty() ? fmt::print("{}", text) : write_output(options.output, text);
}

}  // namespace

void add_compile(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("compile", "Print a kernel at one stage of compilation; needs no GPU");
  const auto options = std::make_shared<CompileOptions>();
  command.add_option("NAME", options->name, "The kernel; see `kiln list`")
      ->required()
      ->type_name("");
  add_load_option(command, options->files);
  command
      .add_option("--dtype", options->dtypes,
                  "The dtype of all pointers (default: f32), or of one: y=f32, or y=none if absent")
      ->type_name("[NAME=]DTYPE")
      ->allow_extra_args(false);
  command.add_option("-D", options->constants, "The value of a constant")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command.add_option("--arch", options->architecture, "sm_75 or later, cpu or emulator")
      ->capture_default_str()
      ->type_name("ARCH");
  command.add_option("--emit", options->stage, "The stage to print; asm is for the host")
      ->check(CLI::IsMember(stages()))
      ->capture_default_str()
      ->type_name("");
  command
      .add_option("--alignment", options->alignment,
                  "What is 16-byte aligned: full, pointers or none")
      ->capture_default_str()
      ->type_name("WHAT");
  command
      .add_option("--indices", options->indices,
                  "The form of the index arithmetic: regular, narrow or wide")
      ->capture_default_str()
      ->type_name("FORM");
  command.add_option("--num-warps", options->num_warps,
                     "Warps per program (default: what a launch would choose)");
  command.add_option("-o,--output", options->output, "Write to a file")->type_name("FILE");
  command.footer(
      "Example: kiln compile silu_mul --dtype bf16 -D BLOCK_SIZE=1024 --arch sm_90 --emit ptx");
  command.callback([options] { compile(*options); });
}

}  // namespace kiln::cli

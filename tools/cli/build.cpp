// `kiln build`: a user's kernels as a shared library, which loads with no C++ compiler.
#include <iostream>

#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/user_library.h"

namespace kiln::cli {

void add_build(CLI::App& app) {
  struct Paths {
    std::string source;
    std::string output;
  };
  const auto options = std::make_shared<Paths>();
  CLI::App& command = *app.add_subcommand("build", "Build your kernels as a shared library");
  command
      .add_option("source", options->source,
                  "A C++ file with your kernels, or - for standard input")
      ->required();
  command.add_option("-o", options->output, "The shared library to write")
      ->type_name("FILE")
      ->required();
  command.callback([options] {
    const UserLibrary library =
        options->source == "-"
            ? build_library_of_text({std::istreambuf_iterator<char>(std::cin), {}})
            : build_library(options->source);
    write_output(options->output, library.bytes);
  });
}

}  // namespace kiln::cli

#include <fmt/format.h>

#include <cstdio>
#include <exception>

#include "tools/cli/commands.h"

namespace {

int run(int argc, char** argv) {
  using namespace kiln::cli;
  CLI::App app("Compiles, tests and times Kiln kernels, and manages their cache.", "kiln");
  app.set_version_flag("--version", KILN_VERSION);
  app.require_subcommand(0, 1);
  add_compile(app);
  add_list(app);
  add_build(app);
  add_package(app);
  add_check(app);
  add_bench(app);
  add_cache(app);
  add_doctor(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::RuntimeError& error) {
    return error.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_usage;
  }
  if (!app.get_subcommands().empty()) return 0;
  fmt::print(stderr, "{}", app.help());
  return exit_usage;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const int code = run(argc, argv);
    if (std::fflush(stdout) != 0) throw std::runtime_error("could not write to standard output");
    return code;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "kiln: error: %s\n", error.what());
    const auto* failure = dynamic_cast<const kiln::cli::Failure*>(&error);
    return failure != nullptr ? failure->code : kiln::cli::exit_failed;
  }
}

// Each function adds a subcommand of `kiln`. A command reports failure by throwing.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "tools/cli/failure.h"

namespace kiln::cli {

void add_compile(CLI::App& app);
void add_list(CLI::App& app);
void add_build(CLI::App& app);
void add_package(CLI::App& app);
void add_check(CLI::App& app);
void add_bench(CLI::App& app);
void add_doctor(CLI::App& app);
void add_cache(CLI::App& app);

inline void add_load_option(CLI::App& command, std::vector<std::string>& files) {
  command.add_option("--load", files, "Your kernels: a shared library, or a .cpp file to build")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

}  // namespace kiln::cli

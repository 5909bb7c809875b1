// Each function adds a subcommand of `kiln`. A command reports failure by throwing.
#pragma once

#include <CLI/CLI.hpp>

namespace kiln::cli {

void add_compile(CLI::App& app);
void add_list(CLI::App& app);
void add_doctor(CLI::App& app);

/// The exit codes beside 0.
enum ExitCode : std::uint8_t { exit_failed = 1, exit_usage = 2 };

}  // namespace kiln::cli

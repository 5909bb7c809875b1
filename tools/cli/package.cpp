// `kiln package`: a user's kernels as a folder for Hugging Face's `kernels`.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/files.h"
#include "runtime/cache/hash.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/user_library.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

struct PackageOptions {
  std::string source;
  std::string output;
  std::string name;
  std::string license = "unknown";
};

constexpr std::string_view package_source =
    R"("""Kernels written in Kiln. They need `pip install kiln-kernels`."""

import pathlib

import kiln.torch

_here = pathlib.Path(__file__).parent
try:
    _module = kiln.torch.load(_here / "kernels.so")
except kiln.Error:
    # It was built for another machine, or another version of Kiln.
    {}

__all__ = _module.__all__
globals().update((name, getattr(_module, name)) for name in __all__)
)";

/// Hugging Face's names are in lower case, with hyphens, from a letter to a letter or digit.
std::string package_name(const PackageOptions& options) {
  std::string name = options.name.empty() ? fs::path(options.source).stem().string() : options.name;
  for (char& c : name)
    c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name.size() < 2 || name.front() < 'a' || name.back() == '-' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    throw Failure(exit_usage, fmt::format("'{}' cannot name a package; give --name two or more "
                                          "letters, digits and hyphens, starting with a letter",
                                          name));
  }
  return name;
}

/// Copies the user's files with their relative paths, and returns the source's path in `folder`.
fs::path copy_sources(const std::string& source, const fs::path& folder) {
  std::vector<fs::path> user_files;
  for (const fs::path input : own_inputs(source)) {
    if (input.parent_path() != include_directory() / "kiln")
      user_files.push_back(input.lexically_normal());
  }
  fs::path root = user_files.front().parent_path();
  for (const fs::path& input : user_files) {
    while (*input.lexically_relative(root).begin() == "..") root = root.parent_path();
  }
  for (const fs::path& input : user_files) {
    const fs::path copy = folder / input.lexically_relative(root);
    fs::create_directories(copy.parent_path());
    write_output(copy, read_file(input, UINT32_MAX).value_or(""));
  }
  return user_files.front().lexically_relative(root);
}

void write_package(const PackageOptions& options) {
  const std::string name = package_name(options);
  const UserLibrary library = build_library(options.source);
  for (const std::string backend : {"cuda", "cpu"}) {
    const fs::path folder = fs::path(options.output) / "build" / ("torch-" + backend);
    fs::create_directories(folder);
    // Without the flags that it was built with, the source could mean something else.
    const std::string fallback =
        !build_flags().empty()
            ? "raise"
            : fmt::format(
                  R"(_module = kiln.torch.load(_here / "source" / {}))",
                  nlohmann::json(copy_sources(options.source, folder / "source").string()).dump());
    std::string id =
        fmt::format("_{}_{}_{}", name, backend, digest(library.bytes).substr(0, short_key_length));
    std::ranges::replace(id, '-', '_');
    const nlohmann::json metadata{{"id", id},
                                  {"name", name},
                                  {"version", 1},
                                  {"license", options.license},
                                  {"python-depends", nlohmann::json::array()},
                                  {"backend", {{"type", backend}}}};
    write_output(folder / "kernels.so", library.bytes);
    write_output(folder / "__init__.py", fmt::format(package_source, fallback));
    write_output(folder / "metadata.json", metadata.dump(2) + "\n");
  }
}

}  // namespace

void add_package(CLI::App& app) {
  const auto options = std::make_shared<PackageOptions>();
  CLI::App& command =
      *app.add_subcommand("package", "Write your kernels as a folder for Hugging Face's `kernels`");
  command.add_option("source", options->source, "A C++ file with your kernels")->required();
  command.add_option("-o", options->output, "The folder to write")->type_name("FOLDER")->required();
  command.add_option("--name", options->name,
                     "The package's name (default: the source file's name)");
  command.add_option("--license", options->license, "The package's licence, such as Apache-2.0");
  command.callback([options] { write_package(*options); });
}

}  // namespace kiln::cli

#include "tools/cli/user_library.h"

#include <kiln/settings.h>
#include <kiln/version.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "dsl/format.h"
#include "runtime/cache/compiler_library.h"
#include "runtime/cache/directory.h"
#include "runtime/cache/files.h"
#include "runtime/cache/hash.h"
#include "runtime/support/log.h"
#include "runtime/support/user_files.h"
#include "tools/cli/output.h"
#include "tools/cli/process.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_cached_builds = 64;

std::vector<std::string> words_of(const char* variable) {
  const char* value = std::getenv(variable);
  std::istringstream text(value != nullptr ? value : "");
  return {std::istream_iterator<std::string>(text), {}};
}

std::string contents_of(const std::string& path) {
  return read_file(path, max_library_bytes).value_or("");
}

/// The prerequisites of the rule for `make` that a compiler has written.
std::vector<std::string> read_rule(std::string_view rule) {
  std::vector<std::string> files(1);
  for (std::size_t i = rule.find(':') + 1; i < rule.size(); ++i) {
    const std::string_view pair = rule.substr(i, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "$$") {
      files.back() += rule[++i];
    } else if (rule[i] == ' ' || rule[i] == '\n' || pair == "\\\n") {
      files.emplace_back();
    } else {
      files.back() += rule[i];
    }
  }
  std::erase(files, "");
  for (std::string& file : files) file = fs::absolute(file);
  return files;
}

/// Runs the compiler on the source, and gives the files that `options` make it list.
std::vector<std::string> run_host_compiler(const std::string& source,
                                           const std::vector<std::string>& options) {
  std::vector<std::string> command = host_compiler();
  if (command.empty()) fail("building {} needs a C++20 compiler; install g++ or set CXX", source);
  const TemporaryDirectory directory;
  // A kernel's body only runs to be traced, so optimising it would gain nothing.
  command.insert(command.end(), {"-std=c++20", "-fPIC", "-I" + include_directory().string()});
  std::ranges::copy(words_of("CXXFLAGS"), std::back_inserter(command));
  // The compiler reads a leading '-' as an option, and a leading '@' as a response file.
  const bool looks_special = source.starts_with('-') || source.starts_with('@');
  command.insert(command.end(), {"-MT", "library", "-MF", directory / "inputs", "-x", "c++",
                                 looks_special ? "./" + source : source});
  command.insert(command.end(), options.begin(), options.end());
  const ProcessResult result = run_program(command);
  if (!result.succeeded) fail("{} did not build:\n{}", source, result.output);
  return read_rule(contents_of(directory / "inputs"));
}

UserLibrary compile(const std::string& source, std::vector<std::string> options = {}) {
  const TemporaryDirectory directory;
  // -MMD would leave out all that comes through -isystem or CPLUS_INCLUDE_PATH.
  options.insert(options.end(), {"-MD", "-shared", "-o", directory / "kernels.so",
                                 "-L" + library_directory(), "-lkiln"});
  std::vector<std::string> inputs = run_host_compiler(source, options);
  UserLibrary library{contents_of(directory / "kernels.so"), std::move(inputs)};
  isolate_symbols(library.bytes);
  return library;
}

UserLibrary compile_text(const std::string& text) {
  const TemporaryDirectory directory;
  const std::string source = directory / "stdin.cpp";
  write_output(source, "#line 1 \"<stdin>\"\n" + text);
  UserLibrary library = compile(source, {"-iquote", fs::current_path()});
  std::erase(library.inputs, source);
  return library;
}

/// One source's place in the cache. The file is a line of JSON, which has the inputs and a digest
/// of them and of the library, and then the library.
class CachedBuild {
 public:
  /// `identity` tells the source from every other.
  explicit CachedBuild(const std::string& identity) {
    const std::vector<std::string> flags = build_flags();
    // Flags may name relative directories.
    const std::string key =
        fmt::format("{}\n{}\n{}\n{}\n{}\n{}", KILN_HEADERS, identity, library_directory(),
                    fmt::join(words_of("CXX"), " "), fmt::join(flags, " "),
                    flags.empty() ? "" : fs::current_path().string());
    path_ = fmt::format("{}/builds/{}.build", settings().cache_directory, digest(key));
  }

  std::optional<UserLibrary> read() const try {
    check_trust();
    const std::string file = contents_of(path_);
    const std::size_t end = file.find('\n');
    const nlohmann::json header = nlohmann::json::parse(file.substr(0, end));
    UserLibrary library{file.substr(end + 1), header.at("inputs")};
    if (header.at("digest") != digest_of(library)) return std::nullopt;
    std::error_code ignored;
    fs::last_write_time(path_, fs::file_time_type::clock::now(), ignored);
    return library;
  } catch (const std::exception&) {
    return std::nullopt;
  }

  void write(const UserLibrary& library, fs::file_time_type started) const try {
    const nlohmann::json header{{"inputs", library.inputs}, {"digest", digest_of(library)}};
    // The compiler may have read an input before it was changed.
    const auto has_changed = [&](const std::string& input) {
      return fs::last_write_time(input) >= started;
    };
    if (std::ranges::any_of(library.inputs, has_changed)) return;
    create_private_directory(fs::path(path_).parent_path());
    check_trust();
    publish_file(path_, header.dump() + "\n" + library.bytes);
    const std::vector<fs::path> builds = cached_builds(settings().cache_directory);
    for (std::size_t i = max_cached_builds; i < builds.size(); ++i) fs::remove(builds[i]);
  } catch (const std::exception& error) {
    warn_once("build", fmt::format("the build was not cached: {}", error.what()));
  }

 private:
  static std::string digest_of(const UserLibrary& library) {
    std::string digests = digest(library.bytes);
    for (const std::string& input : library.inputs) digests += digest(contents_of(input));
    return digest(digests);
  }

  void check_trust() const {
    CacheDirectory(settings().cache_directory).check_trust();
    CacheDirectory(fs::path(path_).parent_path()).check_trust();
  }

  std::string path_;
};

UserLibrary find_or_build(const std::string& identity, const std::function<UserLibrary()>& build) {
  if (!settings().disk_cache || settings().cache_directory.empty()) return build();
  const CachedBuild cached(identity);
  if (std::optional<UserLibrary> library = cached.read()) return std::move(*library);
  const auto started = fs::file_time_type::clock::now();
  UserLibrary library = build();
  cached.write(library, started);
  return library;
}

}  // namespace

UserLibrary build_library(const std::string& source) {
  if (!is_source_file(source)) refuse("source", "{} is built already; give its C++ source", source);
  UserLibrary library = find_or_build(fs::absolute(source), [&] { return compile(source); });
  std::ranges::for_each(library.inputs, note_input);
  return library;
}

UserLibrary build_library_of_text(const std::string& text) {
  UserLibrary library =
      find_or_build(fs::current_path().string() + "\n" + text, [&] { return compile_text(text); });
  std::ranges::for_each(library.inputs, note_input);
  return library;
}

std::vector<std::string> own_inputs(const std::string& source) {
  return run_host_compiler(source, {"-MM"});
}

std::vector<fs::path> cached_builds(const std::string& cache_directory) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> dated;
  for (const auto& file : fs::directory_iterator(cache_directory + "/builds", ignored)) {
    if (file.path().filename().string().find(".build") == digest_length)
      dated.emplace_back(file.last_write_time(ignored), file);
  }
  std::ranges::sort(dated, std::greater());
  std::vector<fs::path> builds;
  builds.reserve(dated.size());
  for (auto& [time, path] : dated) builds.push_back(std::move(path));
  return builds;
}

std::vector<std::string> build_flags() {
  std::vector<std::string> flags = words_of("CXXFLAGS");
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
    for (const std::string& word : words_of(variable))
      flags.push_back(fmt::format("{}={}", variable, word));
  }
  return flags;
}

std::vector<std::string> host_compiler() {
  if (std::vector<std::string> chosen = words_of("CXX"); !chosen.empty()) return chosen;
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (const std::optional<std::string> path = find_program(name)) return {*path};
  }
  return {};
}

fs::path include_directory() {
  return (fs::path(library_directory()) / KILN_LIBDIR_TO_INCLUDEDIR).lexically_normal();
}

}  // namespace kiln::cli

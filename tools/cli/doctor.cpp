#include <kiln/kiln.h>
#include <unistd.h>

#include "dsl/format.h"
#include "runtime/cache/compiler_library.h"
#include "runtime/cache/directory.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/devices/cuda/gpus.h"
#include "tools/cli/commands.h"
#include "tools/cli/process.h"
#include "tools/cli/user_library.h"

namespace kiln::cli {
namespace {

class Report {
 public:
  static void ok(std::string_view subject, std::string_view finding) {
    print("ok", subject, finding, "");
  }

  /// Something is missing that Kiln works without.
  static void note(std::string_view subject, std::string_view finding, std::string_view advice) {
    print("note", subject, finding, advice);
  }

  void problem(std::string_view subject, std::string_view finding, std::string_view advice) {
    print("problem", subject, finding, advice);
    healthy = false;
  }

  /// Reports what `check` returns, or what it throws.
  template <class Check>
  bool attempt(std::string_view subject, std::string_view advice, Check check) {
    try {
      ok(subject, check());
      return true;
    } catch (const Error& error) {
      problem(subject, error.what(), advice);
      return false;
    }
  }

  bool healthy = true;

 private:
  static void print(std::string_view verdict, std::string_view subject, std::string_view finding,
                    std::string_view advice) {
    fmt::print("{:8} {:15} {}\n", verdict, subject, finding);
    if (!advice.empty()) fmt::print("{:24} {}\n", "", advice);
  }
};

void check_driver(Report& report) {
  const cuda::Survey& survey = cuda::survey();
  if (survey.problem.empty())
    return Report::ok("driver", fmt::format("for CUDA {}", survey.driver_version));
  constexpr std::string_view advice =
      "A GPU needs to be sm_75 or later, with an NVIDIA driver for CUDA 12.3 or later. In a "
      "container, pass the GPU in; check CUDA_VISIBLE_DEVICES.";
  if (survey.has_gpu && survey.usable.empty())
    return report.problem("driver", survey.problem, advice);
  Report::note("driver", survey.problem, advice);
}

std::string try_device(Device device) {
  const Tensor y = ops::relu(Tensor::from({-1, 2}, f32, device));
  if (y.to_vector<float>() != std::vector<float>{0, 2}) fail("a test kernel gave a wrong result");
  return device.description();
}

void check_cache(Report& report) {
  namespace fs = std::filesystem;
  for (const std::string& path : settings().cache_sources) {
    report.attempt("cache source", "Correct KILN_CACHE_SOURCES.",
                   [&] { return open_source(path).path(); });
  }
  constexpr std::string_view advice =
      "Set KILN_CACHE_DIR to a directory of your own; until then every process compiles again.";
  const std::string& directory = settings().cache_directory;
  if (!settings().disk_cache) return Report::note("cache", "turned off by KILN_CACHE", "");
  report.attempt("cache", advice, [&] {
    CacheDirectory(directory).check_trust();
    std::error_code ignored;
    fs::path existing = fs::absolute(directory);
    while (!fs::exists(existing, ignored) && existing.has_relative_path())
      existing = existing.parent_path();
    if (!fs::is_directory(existing, ignored) || access(existing.c_str(), W_OK | X_OK) != 0) {
      fail("{} cannot be written to", directory);
    }
    return directory;
  });
}

void check_host_compiler() {
  const std::vector<std::string> compiler = host_compiler();
  if (!compiler.empty() && find_program(compiler[0]))
    return Report::ok("C++ compiler", compiler[0]);
  Report::note("C++ compiler", "not found",
               "Only --load FILE.cpp needs one: install g++ or set CXX.");
}

bool examine() {
  Report report;
  if (!report.attempt("kiln", "Correct or unset the variable.",
                      [] { return settings(), KILN_VERSION; }))
    return false;
  report.attempt("compiler", "Install Kiln again; until then only cached kernels run.", [] {
    return fmt::format("{}, build {}", compiler_library_path(), compiler_library().build_id);
  });
  check_driver(report);
  check_cache(report);

  Settings without_cache = settings();
  without_cache.disk_cache = false;
  without_cache.frozen = false;
  without_cache.record_file.clear();
  configure(without_cache);
  for (const Device device : devices()) {
    report.attempt(device.to_string(), "", [&] { return try_device(device); });
  }
  report.attempt("default device", "Correct or unset KILN_DEVICE.", [] {
    default_device().synchronize();
    return default_device().to_string();
  });
  check_host_compiler();
  return report.healthy;
}

}  // namespace

void add_doctor(CLI::App& app) {
  app.add_subcommand("doctor", "Check the devices, the driver and the cache, and say what to do")
      ->callback([] {
        if (!examine()) throw CLI::RuntimeError(exit_failed);
      });
}

}  // namespace kiln::cli

// The command line of `kiln cache`.
#include "tools/cli/cache/options.h"
#include "tools/cli/commands.h"

namespace kiln::cli {
namespace {

class Subcommand {
 public:
  Subcommand(CLI::App& cache, const std::string& name, const std::string& description,
             void (*run)(const CacheOptions&))
      : options(std::make_shared<CacheOptions>()), app(*cache.add_subcommand(name, description)) {
    app.footer("");
    app.add_flag("--json", options->json, "Print JSON")->group("General");
    app.add_option(
           "--dir", options->place,
           "The cache directory (default: KILN_CACHE_DIR), or a bundle for read-only commands")
        ->type_name("PATH")
        ->group("General");
    app.callback([run, options = options] { run(*options); });
  }

  template <class T>
  CLI::Option* option(const std::string& name, T CacheOptions::* field, const std::string& type,
                      const std::string& description) {
    CLI::Option* added = app.add_option(name, (*options).*field, description)->type_name(type);
    return name.starts_with('-') ? added->allow_extra_args(false) : added;
  }

  void flag(const std::string& name, bool CacheOptions::* field, const std::string& description) {
    app.add_flag(name, (*options).*field, description);
  }

  void filters(const std::string& kernels) {
    option(kernels, &CacheOptions::kernels, kernels == "NAME" ? "" : "NAME",
           "Only these kernels; * stands for any text");
    add_load_option(app, options->load);
    option("--dtype", &CacheOptions::dtypes, "[NAME=]DTYPE,...",
           "Only entries with one of these dtypes");
    option("-D", &CacheOptions::constants, "NAME=VALUE,...",
           "Only entries with one of these values of a constant");
    option("--arch", &CacheOptions::architectures, "ARCH,...", "Only entries for these targets")
        ->delimiter(',');
    option("--kind", &CacheOptions::kind, "", "Only code, or only tuning results")
        ->check(CLI::IsMember({"code", "tuning"}));
    flag("--stale", &CacheOptions::stale, "Only code from another compiler build");
  }

  void dry_run() {
    flag("-n,--dry-run", &CacheOptions::dry_run, "List what would be removed, and remove nothing");
  }
  void example(const std::string& arguments) {
    app.footer("Example: kiln cache " + app.get_name() + " " + arguments);
  }

  std::shared_ptr<CacheOptions> options;
  CLI::App& app;
};

void add_looking(CLI::App& cache) {
  const Subcommand path(cache, "path", "Print the cache directory", cache_path);
  const Subcommand stats(cache, "stats", "Count what the cache holds", cache_stats);

  Subcommand list(cache, "list", "List compiled variants and tuning results", cache_list);
  list.app.alias("ls");
  list.filters("NAME");
  list.option("--sort", &CacheOptions::sort, "",
              "The sort order; the most recently used or the largest come first")
      ->check(CLI::IsMember({"used", "size", "kernel", "target", "key"}))
      ->capture_default_str();
  list.flag("-r,--reverse", &CacheOptions::reverse, "Reverse the order");
  list.example("'silu*' --dtype bf16 --arch sm_90 --sort size");

  Subcommand show(cache, "show", "Print the details of one entry or tuning result", cache_show);
  show.option("KEY", &CacheOptions::keys, "", "A key from `list`, or a prefix of it")
      ->required()
      ->expected(1);
  show.flag("--ptx", &CacheOptions::ptx, "Print the PTX instead");

  Subcommand diff(cache, "diff", "Say why two variants differ", cache_diff);
  diff.option("KEY", &CacheOptions::keys, "", "Two keys from `list`, or prefixes of them")
      ->required()
      ->expected(2);
}

void add_cleaning(CLI::App& cache) {
  Subcommand verify(cache, "verify", "Test every checksum; exits with 3 if one is wrong",
                    cache_verify);
  verify.flag("--fix", &CacheOptions::fix, "Remove what is damaged");

  Subcommand rm(cache, "rm", "Remove entries by key, or by filters", cache_rm);
  rm.option("KEY", &CacheOptions::keys, "", "Keys from `list`, or prefixes of them");
  rm.filters("--kernel");
  rm.dry_run();
  rm.example("--kernel relu --arch sm_80");

  Subcommand prune(cache, "prune",
                   "Remove leftover files, and entries that are old, stale or over the size limit",
                   cache_prune);
  prune.option(
      "--max-size", &CacheOptions::max_size, "SIZE",
      "Keep the most recently used entries up to this size (default: KILN_CACHE_MAX_SIZE)");
  prune.option("--older-than", &CacheOptions::older_than, "AGE",
               "Remove what has not been used for this long");
  prune.flag("--stale", &CacheOptions::stale, "Remove code from other compiler builds");
  prune.dry_run();
  prune.example("--max-size 500M --older-than 30d --stale");

  Subcommand(cache, "clear", "Remove all entries and tuning results", cache_clear).dry_run();
}

void add_deploying(CLI::App& cache) {
  Subcommand warm(cache, "warm", "Compile variants ahead of their launch; needs no GPU",
                  cache_warm);
  warm.option("NAME", &CacheOptions::kernels, "",
              "The kernels (default: those of --load, or else the library's)");
  add_load_option(warm.app, warm.options->load);
  CLI::Option* from =
      warm.option("--from", &CacheOptions::from, "FILE",
                  "The variants in a KILN_RECORD file, a bundle or a cache directory");
  from->excludes(warm.option("--dtype", &CacheOptions::dtypes, "[NAME=]DTYPE,...",
                             "The dtypes of all pointers (default: f32), or of the named one"));
  from->excludes(warm.option("-D", &CacheOptions::constants, "NAME=VALUE,...",
                             "Values of a constant (default: the kernel's presets)"));
  from->excludes(warm.option("--num-warps", &CacheOptions::num_warps, "N,...",
                             "Warps per program (default: what a launch would choose)")
                     ->delimiter(','));
  warm.option("--arch", &CacheOptions::architectures, "ARCH,...",
              "sm_75 or later, or cpu (default: as in --from, or this machine's device)")
      ->delimiter(',');
  warm.option("--ptxas", &CacheOptions::ptxas, "PROGRAM",
              "The ptxas that assembles cubins, or none (default: from PATH or the CUDA toolkit)");
  warm.example("silu_mul --dtype f16,bf16 --arch sm_80,sm_90");

  Subcommand exporting(cache, "export", "Write code and tuning results to a bundle", cache_export);
  exporting.option("FILE", &CacheOptions::bundle, "", "The bundle, a tar archive")->required();
  exporting.filters("NAME");
  exporting.example("kernels.tar --arch sm_90");

  Subcommand importing(cache, "import", "Add a bundle to the cache", cache_import);
  importing.option("FILE", &CacheOptions::bundle, "", "A bundle from `export`")->required();
}

}  // namespace

void add_cache(CLI::App& app) {
  CLI::App& cache =
      *app.add_subcommand("cache", "Inspect, clean, warm and export the kernel cache");
  cache.require_subcommand(0, 1);
  add_looking(cache);
  add_cleaning(cache);
  add_deploying(cache);
  cache.footer(
      "Exit codes: 0 done, 1 failed, 2 a mistake in the command line, 3 damage found, 4 nothing "
      "matches");
  cache.callback([&cache] {
    if (!cache.get_subcommands().empty()) return;
    std::fputs(cache.help("kiln").c_str(), stderr);
    throw CLI::RuntimeError(exit_usage);
  });
}

}  // namespace kiln::cli

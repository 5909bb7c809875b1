// What can happen to a cache directory, with real processes.
#include <atomic>
#include <future>
#include <nlohmann/json.hpp>

#include "runtime/cache/descriptions.h"
#include "runtime/cache/directory.h"
#include "runtime/cache/files.h"
#include "tests/support/child.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

std::string contents(const fs::path& path) { return read_file(path, max_file_bytes).value(); }

std::size_t occurrences(const std::string& text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

std::uintmax_t bytes_in(const std::string& directory) {
  std::uintmax_t bytes = 0;
  for (const auto& file : fs::directory_iterator(directory)) bytes += file.file_size();
  return bytes;
}

COMPILED_TEST("a damaged entry is a miss, and is rebuilt") {
  const Children children;
  children.run();
  const fs::path entry = children.entries().at(0);
  const std::string whole = contents(entry);
  std::string flipped = whole;
  flipped[whole.size() - 100] ^= 1;
  for (const std::string& damaged : {std::string(), whole.substr(0, whole.size() / 2), flipped}) {
    publish_file(entry, damaged);
    CHECK_HAS(children.command({"verify"}), "exit 3");
    const std::string output = children.run({}, {"KILN_LOG=1"});
    CHECK_HAS(output, "is of no use");
    CHECK_HAS(output, "right compiles=1 disk_hits=0");
    CHECK_HAS(children.command({"verify"}), "0 damaged.\nexit 0");
  }
}

TEST_CASE("no byte of a file can change unnoticed") {
  const Children children;
  children.run({"compile=sm_90", "tuned"}, {"KILN_DEVICE=cpu"});
  for (const fs::path& path : {children.entries().at(0), children.entries(".tune").at(0)}) {
    std::string bytes = contents(path);
    const std::string name = path.filename();
    CHECK_NOTHROW(parse_file(name, bytes));
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      CHECK_THROWS_AS(parse_file(name, std::string_view(bytes).substr(0, i)), Error);
      bytes[i] ^= 4;
      CHECK_THROWS_AS(parse_file(name, bytes), Error);
      bytes[i] ^= 4;
    }
    CHECK_ERROR(parse_file(std::string(32, '0') + path.extension().string(), bytes), "name");
  }
}

TEST_CASE("a description's integers are neither truncated nor wrapped") {
  EntryInfo info;
  info.needs.shared_bytes = 1024;
  info.resources = {32, 0, 0};
  info.needs.extra_warps = 4;
  info.needs.tensor_maps = {{1, 2, {{2, 0}, {-1, 640}}, {{-1, 1}, {3, 0}}, {32, 64}}};
  CHECK(dump(to_json(read_info(to_json(info)))) == dump(to_json(info)));
  for (const std::string field : {"/num_warps", "/registers", "/launch/shared_bytes",
                                  "/launch/tensor_maps/0/extents/0/argument"}) {
    for (const Json& number :
         {Json(4.5), Json(7e20), Json(4294967300), Json(-4294967292), Json(true)}) {
      Json json = to_json(info);
      json[Json::json_pointer(field)] = number;
      CHECK_ERROR(read_info(json), field.substr(field.rfind('/') + 1), "is not an integer");
    }
  }
}

TEST_CASE("of the fields of a launch, only 'clusters' may be absent") {
  EntryInfo info;
  info.kernel = "twice";
  info.target = "sm_90";
  info.needs.clusters = true;
  const auto without = [&](const char* field) {
    Json json = to_json(info);
    REQUIRE(json.at("launch").erase(field) == 1);
    return json;
  };
  CHECK(read_info(to_json(info)).needs.clusters);
  CHECK_FALSE(read_info(without("clusters")).needs.clusters);
  for (const char* field : {"shared_bytes", "extra_warps", "tensor_maps"})
    CHECK_THROWS_AS(read_info(without(field)), Json::exception);
}

COMPILED_TEST("eight processes fill one cache beside prune, clear and one that is killed") {
  const Children children;
  std::atomic<bool> done = false;
  auto cleaner = std::async(std::launch::async, [&] {
    std::string output;
    while (!done)
      output += children.command({"clear"}) + children.command({"prune", "--max-size", "0"});
    return output;
  });
  std::vector<std::future<std::string>> runs(8);
  for (auto& run : runs)
    run = std::async(std::launch::async, [&] { return children.run({"variants=4"}); });
  for (auto& run : runs) CHECK(run.get().starts_with("right"));
  done = true;
  const std::string cleaning = cleaner.get();
  CHECK(occurrences(cleaning, "exit 0") == occurrences(cleaning, "exit"));

  children.command({"clear"});
  children.run({"write-fault=kill", "launch"});
  CHECK(children.entries().empty());
  CHECK(children.entries(".tmp").size() == 1);
  for (auto& run : runs) run = std::async(std::launch::async, [&] { return children.run(); });
  for (auto& run : runs) CHECK(run.get().starts_with("right"));
  CHECK_HAS(children.command({"prune"}), "Removed 0 entries and 1 leftover");
  CHECK_HAS(children.command({"verify"}), "Checked 1 file: 0 damaged");
  CHECK(std::distance(fs::directory_iterator(children.cache()), {}) == 1);
}

COMPILED_TEST("a cache that cannot be written gives the right result, one warning and no file") {
  const Children children;
  const auto check = [&](const std::string& output, const char* cause) {
    CHECK_HAS(output, "right compiles=3");
    CHECK_HAS(output, cause);
    CHECK(occurrences(output, "warning") == 1);
    CHECK(children.entries().size() + children.entries(".tmp").size() == 0);
  };
  check(children.run({"variants=3"},
                     {"env", "-u", "HOME", "-u", "XDG_CACHE_HOME", "-u", "KILN_CACHE_DIR"}),
        "HOME");
  check(children.run({"write-fault=full", "variants=3"}), "No space left");
  // Neither the driver nor ThreadSanitizer may write a file of its own.
  check(children.run({"variants=3"}, {"CUDA_CACHE_DISABLE=1", "TMPDIR=/dev/null", "sh", "-c",
                                      R"(ulimit -f 0; exec "$0" "$@")"}),
        "too large");
  check(children.run({"variants=3"}, {"KILN_CACHE_MAX_SIZE=100"}), "KILN_CACHE_MAX_SIZE");
  if (default_device().is_gpu()) return;  // The driver needs its user's rights.
  fs::permissions(children.directory / "", fs::perms::others_exec, fs::perm_options::add);
  fs::permissions(children.cache(), static_cast<fs::perms>(0555));
  check(children.run({"drop-root", "variants=3"}), "Permission denied");
  fs::permissions(children.cache(), fs::perms::owner_all);
}

COMPILED_TEST("the directory is made private, and one that anyone may write to is not used") {
  const Children children;
  children.run();
  CHECK(fs::status(children.cache()).permissions() == fs::perms::owner_all);
  fs::permissions(children.cache(), fs::perms::all);
  for (const std::string& output :
       {children.run(),
        children.run({}, {"KILN_CACHE=0", "KILN_CACHE_SOURCES=" + children.cache()})}) {
    CHECK_HAS(output, "anyone may write");
    CHECK_HAS(output, "right compiles=1 disk_hits=0");
  }
  CHECK_HAS(children.command({"export", children.directory / "out.tar"}), "anyone may write");
}

COMPILED_TEST("an entry of another format version is a miss, and is left alone") {
  const Children children;
  children.run();
  const fs::path entry = children.entries().at(0);
  const std::string newer = contents(entry).replace(0, 12, "kiln-entry 2");
  publish_file(entry, newer);
  CHECK_HAS(children.run(), "right compiles=1 disk_hits=0");
  CHECK_HAS(children.command({"list"}), "other version");
  CHECK_HAS(children.command({"verify", "--fix"}), "0 damaged");
  children.command({"prune", "--max-size", "0", "--stale", "--older-than", "0s"});
  CHECK_HAS(children.command({"clear"}), "Left 1 file");
  CHECK(contents(entry) == newer);
}

TEST_CASE("500 variants stay under a cap of 1 MiB, and the least recently used go first") {
  const Children children;
  const std::vector<std::string> capped{"KILN_CACHE_MAX_SIZE=1M", "KILN_DEVICE=cpu"};
  children.run({"variants=2"}, capped);
  const CacheDirectory directory(children.cache());
  const std::vector<Item> first = directory.items();
  REQUIRE(first.size() == 2);

  Entry entry{first[0].entry()->info, std::string(5000, 'x')};
  std::vector<std::string> names;
  for (int i = 0; i < 500; ++i) {
    entry.info.trace_hash = std::to_string(i);
    directory.write(names.emplace_back(file_name(entry.info)), serialize(entry), 1 << 20);
    CHECK(bytes_in(children.cache()) <= 1 << 20);
    if (i % 50 == 0)
      CHECK_HAS(children.run({"variants=1"}, capped), "right compiles=0 disk_hits=1");
  }
  CHECK(bytes_in(children.cache()) > 900 << 10);
  CHECK_FALSE(directory.read(names[250]));
  CHECK(directory.read(names[400]));
  CHECK_HAS(children.run({"variants=2"}, capped), "right compiles=1 disk_hits=1");
}

TEST_CASE("processes that write at once keep to the cap") {
  const Children children;
  std::vector<std::future<std::string>> runs(4);
  for (auto& run : runs) {
    run = std::async(std::launch::async, [&] {
      return children.run({"variants=30"}, {"KILN_CACHE_MAX_SIZE=10K", "KILN_DEVICE=cpu"});
    });
  }
  for (auto& run : runs) CHECK(run.get().starts_with("right"));
  CHECK(bytes_in(children.cache()) <= 10 << 10);
  CHECK_FALSE(children.entries().empty());
}

COMPILED_TEST("the log tells of each miss, compile and hit, with the reason") {
  const Children children;
  const std::string cold = children.run({"launch", "launch=1", "launch"}, {"KILN_LOG=1"});
  CHECK_HAS(cold, "no variant of the kernel is cached");
  CHECK_HAS(cold, "has alignment full, not none");
  CHECK(occurrences(cold, "kiln: miss") == 2);
  CHECK(occurrences(cold, "kiln: compile") == 2);
  CHECK(occurrences(cold, "kiln: hit") == 0);
  CHECK(occurrences(children.run({"launch", "launch"}, {"KILN_LOG=all"}), "kiln: hit") == 2);
  CHECK_HAS(children.run({}, {"KILN_LOG=1", "KILN_CACHE=off"}), "the disk cache is off");
  CHECK(occurrences(children.run(), "kiln:") == 0);
}

TEST_CASE("sizes and ages are read as people type them") {
  for (const char* text : {"500M", "500mb", "500 MiB", " 500m ", "512000k", "524288000"})
    CHECK(parse_size(text) == 500 << 20);
  CHECK(parse_size("1.5 GiB") == 3 << 29);
  CHECK(parse_size("0") == 0);
  for (const char* text :
       {"", "M", "-1M", "1.2.3G", "5 X", "1e3", "1,5G", "99999999T", "5 k kb", "nan"}) {
    CHECK_ERROR(parse_size(text), "is not a size", "1.5 GiB");
  }
  for (const char* text : {"2w", "14d", "14 days", "336H", "20160m"})
    CHECK(parse_age(text) == std::chrono::weeks(2));
  CHECK(parse_age("1.5h") == std::chrono::minutes(90));
  for (const char* text : {"", "30", "6M", "-1d", "1d2h", "soon"})
    CHECK_ERROR(parse_age(text), "is not an age", "2w");
}

}  // namespace
}  // namespace kiln::test

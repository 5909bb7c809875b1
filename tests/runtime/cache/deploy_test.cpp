// Warming, bundles, and running from them.
#include "runtime/cache/bundle.h"
#include "runtime/cache/files.h"
#include "tests/support/child.h"
#include "tools/cli/cache/packing.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

COMPILED_TEST("a warmed kernel is a hit at any alignment, and only on its own target") {
  const Children children;
  CHECK_HAS(children.warm({"twice", "-D", "BLOCK_SIZE=1024", "--arch", "sm_75"}), "exit 0");
  CHECK_HAS(children.run({}, {"KILN_CACHE_FROZEN=1"}), "has target sm_75, not");
  CHECK_HAS(children.warm({"twice", "-D", "BLOCK_SIZE=1024"}), "2 compiled");
  CHECK_HAS(children.run({"launch", "launch=1"}), "right compiles=0 disk_hits=2");
}

COMPILED_TEST("warm builds an autotuned kernel's candidates") {
  const Children children;
  CHECK_HAS(children.warm({"twice"}), "4 compiled");
  CHECK_HAS(children.run({"tuned"}), "right compiles=0");
}

COMPILED_TEST("warm --from builds exactly what a run recorded") {
  const Children recorded;
  const std::string record = recorded.directory / "variants.jsonl";
  recorded.run({"launch=1", "variants=2"}, {"KILN_RECORD=" + record});
  recorded.run({"launch=1", "tuned"}, {"KILN_RECORD=" + record});
  const Children children;
  CHECK_HAS(children.command({"warm", "--from", record}), "add --load FILE");
  CHECK_HAS(children.warm({"--from", record}), "5 compiled");
  for (const fs::path& entry : recorded.entries())
    CHECK(fs::exists(children.cache() / entry.filename()));
  CHECK(children.entries().size() == 5);
}

COMPILED_TEST("a bundle carries code and tuning results, imported or used in place") {
  const Children maker;
  maker.run({"launch", "tuned"});
  const std::string bundle = maker.directory / "kernels.tar";
  CHECK_HAS(maker.command({"export", bundle}), "3 entries and 1 tuning result");

  const Children user;
  for (const std::string& source : {bundle, maker.cache()}) {
    const std::string output =
        user.run({"launch", "tuned"}, {"KILN_CACHE_SOURCES=" + source, "KILN_CACHE_FROZEN=1"});
    CHECK_HAS(output, "right compiles=0 disk_hits=2");
    CHECK_FALSE(fs::exists(user.cache()));
  }
  CHECK_HAS(user.command({"import", bundle}), "Imported 3 entries and 1 tuning result");
  CHECK_HAS(user.command({"import", bundle}), "4 files were there already");
  CHECK_HAS(user.run({"freeze", "launch", "tuned"}), "right compiles=0 disk_hits=2");
}

COMPILED_TEST("after preload and freeze, a compile or a tuning run is an error") {
  const Children maker;
  maker.warm({"twice", "-D", "BLOCK_SIZE=1024,256,512", "--ptxas", "none"});
  maker.warm({"add_constant", "-D", "CONSTANT=1", "--arch", "sm_75"});
  const std::string bundle = maker.directory / "kernels.tar";
  maker.command({"export", bundle});

  const Children server;
  const std::string output =
      server.run({"preload=" + bundle, "freeze", "launch", "launch=3", "variants=1"});
  CHECK_HAS(output, "loaded=8 stale=0 other=2");
  CHECK_HAS(output, "right compiles=0");
  CHECK_HAS(output, "cache miss: add_constant(x=i32, CONSTANT=1)");
  CHECK_HAS(output, "frozen");
  CHECK_HAS(output, "kiln cache warm add_constant --dtype x=i32 -D CONSTANT=1 --arch");
  CHECK_HAS(server.run({"preload=" + bundle, "freeze", "tuned"}), "has not been tuned");
  CHECK_HAS(server.run({"preload=" + bundle, "freeze", "tuned"}, {"KILN_AUTOTUNE=0"}), "right");
  CHECK_HAS(server.run({"preload=" + bundle + ".gone"}), "error: there is no file");
}

GPU_TEST("with a bundle, a program runs with the compiler library absent") {
  const Children maker;
  maker.warm({"twice", "-D", "BLOCK_SIZE=1024"});
  maker.command({"export", maker.directory / "kernels.tar"});
  const Children user;
  const std::string output =
      user.run({"launch", "launch=1", "variants=1"},
               {user.without_compiler(), "KILN_CACHE_SOURCES=" + maker.directory / "kernels.tar"});
  CHECK_HAS(output, "right compiles=0 disk_hits=2 compiler=false");
  CHECK_HAS(output, "compiler library could not be loaded");
  CHECK_HAS(output, "kiln cache warm add_constant");
}

TEST_CASE("a bad bundle is refused with the cause, and changes nothing") {
  const Children maker;
  maker.run({"compile=sm_80", "compile=sm_90"});
  const std::string path = maker.directory / "kernels.tar";
  maker.command({"export", path});
  const std::string good = read_file(path, max_bundle_bytes).value();
  const std::vector<tar::Member> members = tar::read(good, max_file_bytes, max_bundle_bytes);
  REQUIRE(members.size() == 3);
  const auto with = [&](std::size_t index, const tar::Member& member) {
    std::vector<tar::Member> changed = members;
    changed.resize(std::max(changed.size(), index + 1));
    changed[index] = member;
    return tar::write(changed);
  };

  const Children user;
  const auto check = [&](const char* cause, const std::vector<std::string>& before = {}) {
    const std::string output = user.command({"import", path}, before);
    CHECK_HAS(output, cause);
    CHECK_HAS(output, "exit 1");
    CHECK(fs::is_empty(user.directory / ""));
  };
  check("too large for the cache", {"KILN_CACHE_MAX_SIZE=2K"});
  fs::resize_file(path, max_bundle_bytes + 1);
  check("too large");
  const std::string& last = members[2].bytes;
  const std::vector<std::pair<std::string, const char*>> cases{
      {"", "not a tar archive"},
      {"\x1f\x8b", "not a tar archive"},
      {"PK\3\4", "it is a zip file"},
      {tar::write(members, "x.tgz").substr(0, 600), "cut short"},
      {good.substr(0, good.size() / 2), "cut short"},
      {good.substr(0, good.size() - 1600), "cut short"},
      {std::string(good).replace(3, 1, "X"), "not a tar archive"},
      {std::string(good).replace(1027, 1, "X"), "a header is damaged"},
      {with(2, {members[2].name, last.substr(0, last.size() - 1)}), "checksum is wrong"},
      {with(2, {members[2].name, members[1].bytes}), "name does not match"},
      {with(0, {members[0].name, R"({"version": 2})"}), "from a newer Kiln"},
      {with(0, {members[0].name, R"({"version": 1, "files": []})"}), "does not list all"},
      {with(0, {members[0].name, "{"}), "kiln-bundle.json is damaged"},
      {with(3, members[2]), "twice"},
      {with(3, {"../" + members[2].name, last}), "points outside the cache"},
      {with(3, {"/" + members[2].name, last}), "points outside the cache"},
      {with(3, {"notes.txt", ""}), "'notes.txt' is not the name"},
      {tar::write({members[0], members[1]}), "which it does not hold"},
      {tar::write({members[1], members[2]}), "has no kiln-bundle.json"}};
  for (const auto& [bytes, cause] : cases) {
    publish_file(path, bytes);
    check(cause);
  }
  const std::string output = user.run({}, {"KILN_CACHE_SOURCES=" + path, "KILN_DEVICE=cpu"});
  CHECK_HAS(output, "warning: a cache source is not used");
  CHECK_HAS(output, "right compiles=1");
}

TEST_CASE("a bundle's limits are on what it unpacks to") {
  const std::string packed =
      tar::write({{"a", std::string(3000, 'a')}, {"b", std::string(3000, 'b')}}, "x.tar.zst");
  REQUIRE(packed.size() < 1000);
  CHECK(tar::read(packed, 3000, 8000).at(1).bytes == std::string(3000, 'b'));
  CHECK_ERROR(tar::read(packed, 2999, 8000), "a is too large");
  CHECK_ERROR(tar::read(packed, 3000, 6000), "it unpacks to more than");
}

COMPILED_TEST("code from another compiler build is stale, and its tuning results are kept") {
  const Children maker;
  maker.run({"tuned"});
  std::map<std::string, std::string> files;
  for (const fs::path& path : maker.entries()) {
    Entry entry =
        std::get<Entry>(parse_file(path.filename().string(), *read_file(path, max_file_bytes)));
    entry.info.build_id = "older";
    files[file_name(entry.info)] = serialize(entry);
  }
  const fs::path tuning = maker.entries(".tune").at(0);
  files[tuning.filename()] = *read_file(tuning, max_file_bytes);
  const std::string bundle = maker.directory / "older.tar";
  publish_file(bundle, pack_bundle(files, bundle));

  const Children user;
  CHECK_HAS(user.run({"preload=" + bundle}), "loaded=0 stale=2");
  CHECK_HAS(user.command({"import", bundle}), "2 entries are stale");
  CHECK_HAS(user.run({"freeze", "tuned"}), "has compiler build older, not");
  CHECK_HAS(user.warm({"--from", bundle}), "2 compiled");
  CHECK_HAS(user.command({"prune", "--stale"}), "Removed 2 entries (");
  const std::string output = user.run({"tuned"});
  CHECK_HAS(output, "right compiles=0");
  CHECK_HAS(output, "tunings=0");
}

}  // namespace
}  // namespace kiln::test

// Usage: kiln-cache-bench COUNT
//
// Fills KILN_CACHE_DIR with that many entries, and prints as JSON what a hit and a write then cost.
#include <fmt/format.h>
#include <kiln/kiln.h>

#include <algorithm>

#include "runtime/cache/code_cache.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/support/log.h"

using namespace kiln;

namespace {

constexpr int samples = 200;

/// A real entry, under as many keys as are needed.
Entry numbered(int number) {
  static const Entry original =
      compile_entry(find_kernel("silu_mul")
                        .state()
                        .recipe({{bf16, bf16, bf16, {}, {}, 1024}, "sm_90"}, Location::current()));
  Entry entry = original;
  entry.info.trace_hash = digest(std::to_string(number));
  return entry;
}

double write_microseconds(int number) {
  const Entry entry = numbered(number);
  const Stopwatch stopwatch;
  store_on_disk(file_name(entry.info), serialize(entry));
  return stopwatch.milliseconds() * 1000;
}

double hit_microseconds(int number) {
  const Entry entry = numbered(number);
  const Stopwatch stopwatch;
  if (!find_on_disk(file_name(entry.info)).contents) throw Error("an entry is missing");
  return stopwatch.milliseconds() * 1000;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) throw Error("usage: kiln-cache-bench COUNT");
  const int count = std::stoi(argv[1]);
  for (int i = 0; i < count; ++i) write_microseconds(i);
  std::vector<double> hits;
  std::vector<double> writes;
  for (int i = 0; i < samples; ++i) {
    hits.push_back(hit_microseconds(i * 7919 % count));
    writes.push_back(write_microseconds(count + i));
    std::remove((settings().cache_directory + "/" + file_name(numbered(count + i).info)).c_str());
  }
  fmt::print(R"({{"hit_us": {}, "write_us": {}}})", median(hits), median(writes));
}

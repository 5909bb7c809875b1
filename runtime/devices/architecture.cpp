#include "runtime/devices/architecture.h"

#include <kiln/device.h>
#include <kiln/settings.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <charconv>

#include "dsl/text.h"
#include "runtime/support/once_map.h"

namespace kiln {
namespace {

#ifdef __x86_64__
constexpr std::array<std::string_view, 3> levels{"x86-64", "x86-64-v3", "x86-64-v4"};

std::size_t detect_level() {
  unsigned eax = 0, ebx = 0, basic = 0, extended = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &basic, &edx);
  __get_cpuid(0x80000001, &eax, &ebx, &extended, &edx);
  constexpr unsigned wanted = bit_FMA | bit_F16C | bit_MOVBE;
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                        __builtin_cpu_supports("bmi2") && (basic & wanted) == wanted &&
                        (extended & bit_LZCNT) != 0;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return !has_avx2 ? 0 : has_avx512 ? 2 : 1;
}
#else
constexpr std::array<std::string_view, 1> levels{"aarch64"};

std::size_t detect_level() { return 0; }
#endif

constinit Once<std::size_t> detected;

}  // namespace

std::span<const std::string_view> host_levels() { return levels; }

std::string host_processor() {
  const std::size_t asked = std::ranges::find(levels, settings().cpu_target) - levels.begin();
  return std::string(levels.at(std::min(asked, detected.get(detect_level))));
}

std::optional<int> parse_capability(std::string_view text) {
  std::string word = lower_case(trimmed(text));
  for (const std::string_view prefix : {"compute", "sm", "_", "-"}) {
    if (word.starts_with(prefix)) word.erase(0, prefix.size());
  }
  // Kiln itself decides whether a kernel needs the instructions of one chip or family.
  for (const std::string_view suffix : {"+ptx", "-real", "-virtual", "a", "f"}) {
    if (word.ends_with(suffix)) word.resize(word.size() - suffix.size());
  }
  if (word.size() > 2 && word[word.size() - 2] == '.') word.erase(word.size() - 2, 1);
  int capability = 0;
  const char* end = word.data() + word.size();
  const bool is_number = std::from_chars(word.data(), end, capability).ptr == end;
  return is_number && capability >= 10 && capability < 1000 ? std::optional(capability)
                                                            : std::nullopt;
}

std::string canonical_target(std::string_view text) {
  if (const std::optional<int> capability = parse_capability(text))
    return "sm_" + std::to_string(*capability);
  const std::string name = lower_case(trimmed(text));
  // Version 0.1 called every processor but an x86 "generic".
  if (name == "cpu" || name == "generic") return Device::cpu().target();
  return name == "emulator" ? Device::emulator().target() : std::string(text);
}

}  // namespace kiln

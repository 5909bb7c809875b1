#include "runtime/support/user_files.h"

#include <dlfcn.h>
#include <elf.h>
#include <kiln/version.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <span>

#include "dsl/format.h"
#include "dsl/text.h"
#include "runtime/cache/files.h"

namespace kiln {
namespace {

constexpr std::string_view own_headers = KILN_HEADERS;
constexpr std::string_view headers_prefix = own_headers.substr(0, own_headers.find(':') + 1);

/// All zeros if it does not lie within the bytes.
template <class T>
T read_at(std::string_view bytes, std::uint64_t offset) {
  T value{};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset)
    std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

template <class Predicate>
bool has_segment(std::string_view library, const Predicate& suits) {
  const auto header = read_at<Elf64_Ehdr>(library, 0);
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    if (suits(read_at<Elf64_Phdr>(library, header.e_phoff + i * sizeof(Elf64_Phdr)))) return true;
  }
  return false;
}

/// The loader maps a file without looking at its size, and the process would die of SIGBUS.
bool is_cut_short(std::string_view library) {
  return has_segment(library, [&](const Elf64_Phdr& segment) {
    return segment.p_offset + segment.p_filesz > library.size();
  });
}

bool is_executable(std::string_view library) {
  return has_segment(library,
                     [](const Elf64_Phdr& segment) { return segment.p_type == PT_INTERP; });
}

void check_version(std::string_view library, const std::string& shown_as) {
  std::size_t at = library.find(headers_prefix);
  // Before 0.2, a library held no version.
  if (at == std::string_view::npos && (library.find("_ZN4kiln6KernelC") != std::string_view::npos ||
                                       library.find("_ZN4kiln7FormulaC") != std::string_view::npos))
    check_headers(std::string(headers_prefix) + "0.1.0", shown_as);
  for (; at != std::string_view::npos; at = library.find(headers_prefix, at + 1))
    check_headers(library.substr(at, std::min<std::size_t>(library.find('\0', at) - at, 64)),
                  shown_as);
}

}  // namespace

bool is_source_file(const std::string& path) {
  const std::optional<std::string> start = read_file_start(path, 256);
  if (!start) refuse("file", "there is no file {}", path);
  if (start->starts_with(ELFMAG)) return false;
  constexpr std::array others{".so", ".a", ".o", ".py", ".ptx", ".txt", ".json", ".jsonl", ".md"};
  const std::string suffix = lower_case(std::filesystem::path(path).extension().string());
  if (start->find('\0') != std::string::npos || std::ranges::count(others, suffix) != 0)
    refuse("file",
           "{} is neither a C++ file nor a library: Kiln takes a shared library or a .cpp file",
           path);
  return true;
}

void open_user_library(const std::string& path, const std::string& shown_as) {
  const std::string library = read_file(path, max_library_bytes).value_or("");
  if (is_cut_short(library)) fail("could not load {}: it is cut short", shown_as);
  check_version(library, shown_as);
  if (dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return;
  if (is_executable(library)) {
    fail(
        "could not load {}: it is a program. Give the .cpp file that defines its kernels, or a "
        "shared library built from that",
        shown_as);
  }
  fail("could not load {}: {}", shown_as, dlerror());
}

void isolate_symbols(std::string& library) {
  const auto header = read_at<Elf64_Ehdr>(library, 0);
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const auto section = read_at<Elf64_Shdr>(library, header.e_shoff + i * sizeof(Elf64_Shdr));
    if (section.sh_type != SHT_DYNSYM) continue;
    const std::uint64_t end =
        std::min<std::uint64_t>(section.sh_offset + section.sh_size, library.size());
    for (std::uint64_t at = section.sh_offset; at < end; at += sizeof(Elf64_Sym)) {
      const unsigned char info = read_at<Elf64_Sym>(library, at).st_info;
      if (ELF64_ST_BIND(info) == STB_GNU_UNIQUE)
        library[at + offsetof(Elf64_Sym, st_info)] = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(info));
    }
  }
}

void check_headers(std::string_view headers, std::string_view subject) {
  if (headers == own_headers) return;
  fail("{} was built for Kiln {}, but this is Kiln {}; build it again", subject,
       headers.substr(headers_prefix.size()), own_headers.substr(headers_prefix.size()));
}

}  // namespace kiln

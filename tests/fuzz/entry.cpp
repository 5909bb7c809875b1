// Entries, tuning results and recorded variants. The input is a description, and perhaps code.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "runtime/cache/descriptions.h"
#include "runtime/cache/formats.h"
#include "runtime/cache/hash.h"
#include "tests/fuzz/fuzz.h"

namespace kiln {
namespace {

void read_file(const std::string& name, const std::string& bytes) {
  fuzz::may_refuse([&] { parse_header(name, bytes, bytes.size()); });
  fuzz::may_refuse([&] {
    const FileContents contents = parse_file(name, bytes);
    const auto write = [](const auto& parsed) { return serialize(parsed); };
    // What was read can be written, and reads the same again.
    fuzz::insist([&] {
      const std::string again = std::visit(write, contents);
      return std::visit(write, parse_file(name, again)) == again;
    });
  });
}

}  // namespace

// No fuzzer would find a checksum, or the name that a description has to have.
void fuzz::parse(const std::string& input) {
  const std::string line = input.substr(0, input.find('\n'));
  std::string name = std::string(digest_length, '0') + ".kiln";
  read_file(name, input);
  may_refuse([&] {
    EntryInfo info{parse_variant(line)};
    (void)info.to_string();
    const Json json = Json::parse(line);
    for (const auto& [field, text] :
         {std::pair("trace_hash", &info.trace_hash), {"build_id", &info.build_id}}) {
      if (json.contains(field) && json[field].is_string()) *text = json[field];
    }
    name = file_name(info);
  });
  read_file(name, fmt::format("kiln-entry 1 {}\n{}", digest(input), input));
  read_file(std::string(digest_length, '0') + ".tune",
            fmt::format("kiln-tuning 1 {}\n{}", digest(input), input));
}

}  // namespace kiln

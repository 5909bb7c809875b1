#include "runtime/cache/record.h"

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "dsl/format.h"
#include "dsl/text.h"
#include "runtime/cache/descriptions.h"
#include "runtime/cache/files.h"
#include "runtime/support/log.h"
#include "runtime/support/process.h"

namespace kiln {
namespace {

constexpr std::uint64_t max_record_bytes = std::uint64_t{2} << 30;

/// Without spaces, and without the byte-order mark that an editor may have put before it.
std::string_view content_of(std::string_view line) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return trimmed(line.starts_with(mark) ? line.substr(mark.size()) : line);
}

bool is_plain_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

/// Whether it is JSON as far as it goes, but ends too soon.
bool is_cut_short(std::string_view line) try {
  return Json::parse(line).is_discarded();
} catch (const Json::parse_error& error) {
  return error.byte > line.size();
} catch (const Json::exception&) {
  return false;
}

/// A record that this process adds to.
class Recorder {
 public:
  explicit Recorder(const std::string& path) {
    if (!is_plain_file(path)) return;
    if (!is_record(path)) fail("{} holds something other than a record", path);
    const std::string text = read_file(path, max_record_bytes).value_or("");
    for (const std::string& line : split_list(text, "\n")) lines_.emplace(content_of(line));
    ends_midline_ = !text.empty() && text.back() != '\n';
  }

  void add(const std::string& path, const std::string& line) {
    if (lines_.contains(line)) return;
    append_to_file(path, (ends_midline_ ? "\n" : "") + line + "\n");
    ends_midline_ = false;
    lines_.insert(line);
  }

 private:
  std::set<std::string> lines_;
  bool ends_midline_ = false;
};

}  // namespace

void record_variant(const NamedVariant& variant) try {
  const std::string& path = settings().record_file;
  if (path.empty()) return;
  static constinit Mutex mutex;
  const std::scoped_lock lock(mutex);
  static std::map<std::string, Recorder> recorders;
  recorders.try_emplace(path, path).first->second.add(path, dump(to_json(variant)));
} catch (const Error& error) {
  warn_once("record", fmt::format("variants are not being recorded: {}", error.what()));
}

bool is_record(const std::string& path) {
  if (!is_plain_file(path)) return false;
  const std::string start = read_file_start(path, 4096).value_or("");
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))
    fail("{} is in UTF-16, but a record is in UTF-8", path);
  const std::string_view content = content_of(start);
  const std::string_view line = content.substr(0, content.find('\n'));
  // Other JSON is not a record. A first line that is cut short may not have come to this key.
  return content.empty() ||
         (line.starts_with('{') && (content.find("\"kernel\"") != std::string_view::npos ||
                                    (line == content && is_cut_short(line))));
}

std::vector<NamedVariant> read_record(const std::string& path) {
  std::vector<NamedVariant> variants;
  std::istringstream lines(read_file(path, max_record_bytes).value_or(""));
  int number = 1;
  for (std::string whole; std::getline(lines, whole); ++number) {
    const std::string_view line = content_of(whole);
    const std::string place = fmt::format("{}:{}", path, number);
    try {
      if (!line.empty()) variants.push_back(parse_variant(line));
    } catch (const Error& error) {
      if (!is_cut_short(line)) fail("{}: {}", place, error.what());
      warn_once(place, place + ": the line is cut short, and is left out");
    }
  }
  return variants;
}

}  // namespace kiln

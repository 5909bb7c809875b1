#include "tools/cli/bench/baseline.h"

#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/files.h"
#include "runtime/support/json_integers.h"
#include "tools/cli/output.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Repeats within one process do not show how much two processes differ.
constexpr double least_slowdown = 0.03;

/// Version 0.1 wrote no label, noise or bytes.
Measurement read_measurement(const Json& json) {
  const Timing timing{json.at("microseconds"), json.value("noise", 0.0),
                      json.contains("bytes") ? integer_at<std::int64_t>(json, "bytes") : 0};
  return {json.at("name"), json.value("label", ""), json.at("dtype"), json.at("pass"), timing};
}

bool is_same_work(const Measurement& old, const Measurement& now) {
  return old.name == now.name && old.dtype == now.dtype && old.pass == now.pass &&
         (old.label.empty() || (old.label == now.label && old.timing.bytes == now.timing.bytes));
}

}  // namespace

std::string to_json(const Results& results) {
  Json json{{"device", results.device},
            {"elements", results.elements},
            {"copy_gb_per_s", results.copy_gb_per_second},
            {"results", Json::array()}};
  for (const auto& [name, label, dtype, pass, timing] : results.measurements) {
    json["results"].push_back(
        {{"name", name},
         {"label", label},
         {"dtype", dtype},
         {"pass", pass},
         {"microseconds", timing.microseconds},
         {"noise", timing.noise},
         {"bytes", timing.bytes},
         {"gb_per_s", timing.gb_per_second()},
         {"share_of_copy", timing.gb_per_second() / results.copy_gb_per_second}});
  }
  return json.dump(2);
}

Baseline::Baseline(std::string path, const Results& planned) : path_(std::move(path)) {
  note_input(path_);
  const std::optional<std::string> text = read_file(path_, 16 << 20);
  if (!text) fail("there is no file {}", path_);
  Results old;
  try {
    const Json json = Json::parse(*text);
    for (const Json& each : json.at("results")) measurements_.push_back(read_measurement(each));
    old = {json.at("device"), integer_at<std::int64_t>(json, "elements")};
  } catch (const std::exception& error) {
    fail("{} is not an output of `kiln bench --json`: {}", path_, error.what());
  }
  if (old.device != planned.device || old.elements != planned.elements) {
    fail(
        "{} is of {} elements on '{}', but this run is of {} on '{}'; use the same device and "
        "--elements",
        path_, old.elements, old.device, planned.elements, planned.device);
  }
}

void Baseline::require_no_slower(const Results& results) const {
  std::size_t compared = 0;
  std::vector<std::string> slower;
  for (const Measurement& now : results.measurements) {
    const std::string subject = fmt::format("{} in {}, {}", now.label, now.dtype, now.pass);
    const auto old = std::ranges::find_if(
        measurements_, [&](const Measurement& each) { return is_same_work(each, now); });
    if (old == measurements_.end()) {
      fmt::print(stderr, "kiln: {} has no measurement of {}\n", path_, subject);
      continue;
    }
    ++compared;
    const double allowed = least_slowdown + old->timing.noise + now.timing.noise;
    if (now.timing.microseconds <= old->timing.microseconds * (1 + allowed)) continue;
    slower.push_back(
        fmt::format("{}: {:.3g} us, up from {:.3g} us; the allowance for noise is {:.0f}%", subject,
                    now.timing.microseconds, old->timing.microseconds, 100 * allowed));
  }
  if (compared == 0) fail("{} has none of these measurements", path_);
  if (!slower.empty())
    fail("{} of {} measurements are slower than in {}:\n  {}", slower.size(), compared, path_,
         fmt::join(slower, "\n  "));
  fmt::print(stderr, "0 of {} measurements are slower than in {}.\n", compared, path_);
}

}  // namespace kiln::cli

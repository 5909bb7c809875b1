#include "runtime/cache/tuning_result.h"

#include "dsl/format.h"
#include "runtime/cache/hash.h"

namespace kiln {

std::string TuningResult::Candidate::outcome() const {
  return skipped.empty() ? fmt::format("{:.2f} us", microseconds) : "skipped: " + skipped;
}

std::string TuningResult::key() const {
  std::string text = fmt::format("{}\n{}\n{}\n{}\n{}\n{}", kernel, join(dtypes), join(constants),
                                 join(sizes), device, target);
  for (const Candidate& candidate : candidates) text += "\n" + join(candidate.config);
  return digest(text);
}

std::string TuningResult::to_string() const {
  return fmt::format("{}({}) with {} on {}", kernel, join(dtypes + constants), bucket(), device);
}

std::string TuningResult::bucket() const {
  std::vector<std::string> bounds;
  bounds.reserve(sizes.size());
  for (const auto& [name, bound] : sizes) bounds.push_back(fmt::format("{}<={}", name, bound));
  return bounds.empty() ? "any size" : fmt::to_string(fmt::join(bounds, ", "));
}

}  // namespace kiln

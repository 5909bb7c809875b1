// What `kiln bench --json` writes, and `--baseline` reads.
#pragma once

#include "tools/cli/bench/timing.h"

namespace kiln::cli {

struct Results {
  std::string device;
  std::int64_t elements;
  double copy_gb_per_second = 0;
  std::vector<Measurement> measurements = {};
};

std::string to_json(const Results& results);

class Baseline {
 public:
  /// Throws unless the file is of the same device and size as `planned`.
  Baseline(std::string path, const Results& planned);

  /// Throws if a measurement is slower beyond the noise of the two, or if none can be compared.
  void require_no_slower(const Results& results) const;

 private:
  std::string path_;
  std::vector<Measurement> measurements_;
};

}  // namespace kiln::cli

// What timing the candidates of an autotuned kernel found.
#pragma once

#include <string>
#include <vector>

#include "dsl/private_api.h"
#include "runtime/cache/named_values.h"

namespace kiln {

struct TuningResult {
  struct Candidate {
    NamedValues config;
    double microseconds = 0;
    /// Why it was not timed; empty if it was.
    std::string skipped = {};

    /// For example "2.41 us".
    KILN_PRIVATE_API std::string outcome() const;
  };

  std::string kernel;
  NamedValues dtypes;
  /// These are the constants that are not tuned.
  NamedValues constants;
  /// The powers of two that the sizes round up to.
  NamedValues sizes;
  /// For example "NVIDIA H200".
  std::string device;
  std::string target;
  std::vector<Candidate> candidates = {};
  std::size_t winner = 0;

  /// It leaves out the trace and the compiler's build, so that a result outlives upgrades.
  std::string key() const;
  /// For example "relu(x=f16, y=f16) with n<=2048 on NVIDIA H200".
  std::string to_string() const;
  /// For example "M<=512, N<=1024".
  KILN_PRIVATE_API std::string bucket() const;
};

}  // namespace kiln

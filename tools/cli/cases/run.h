// One run of a case: its decisions, and the tensors that it is given.
#pragma once

#include <kiln/case.h>

#include <deque>
#include <map>

#include "runtime/devices/meta/meta_backend.h"
#include "tools/cli/cases/decisions.h"

namespace kiln::cli {

using NamedTensors = std::map<std::string, Tensor>;

/// A case, with what the command line says about it.
struct CaseSetup {
  const testing::CaseDefinition* definition;
  std::uint64_t seed = 1;
  /// The texts that a decision of that name is limited to. A run throws a `Failure` if its bounds
  /// allow none of them, though a run with other earlier decisions might.
  std::map<std::string, std::vector<std::string>> limits = {};
  /// The bounds for a reference or a golden file, in place of the case's own.
  std::optional<testing::Tolerance> tolerance = std::nullopt;
  /// Inputs to use in place of random ones.
  const NamedTensors* inputs = nullptr;
};

/// Sets it for every thread. A run does not restore it, as old versions of the settings are never
/// freed.
void set_default_device(Device device);

class Run final : public testing::Case {
 public:
  struct Expectation {
    std::vector<double> values;
    std::optional<testing::Tolerance> tolerance;
    Location at;
  };
  struct Named {
    std::string name;
    Role role;
    Tensor tensor;
    Location at;
    bool may_vary = false;
    /// On the host, what an input started as. It is kept only for a check.
    std::optional<Tensor> initial = std::nullopt;
    std::optional<Expectation> expected = std::nullopt;

    bool is_output() const { return role != Role::input && role != Role::scratch; }
    /// For example "[0, 2] of 'y'". `index` counts in row-major order.
    std::string element(std::size_t index) const;
  };
  struct Options {
    /// The byte that outputs are filled with, for a check.
    std::optional<std::uint8_t> poison = std::nullopt;
    bool computes_references = false;
  };

  Run(const CaseSetup& setup, Chooser chooser, Options options);
  Run(const CaseSetup& setup, Chooser chooser) : Run(setup, std::move(chooser), {}) {}

  /// Calls the case, with `device` as the default one. A later call gives the case the same tensors
  /// again, as they are by then.
  void execute(Device device);
  /// Calls the case on the meta device, and returns the launches.
  std::vector<Rehearsed> rehearse(const std::string& target);

  const Decisions& decisions() const { return decisions_; }
  const std::deque<Named>& tensors() const { return tensors_; }
  /// Each input and output counts once, and a tensor that is both counts twice.
  std::int64_t bytes_moved() const;

  std::int64_t size(const std::string& name, std::int64_t min, std::int64_t max,
                    std::int64_t step) override;
  DType dtype(const std::vector<DType>& allowed) override;
  void offsets(const std::vector<std::int64_t>& allowed) override;
  void result(const std::string& name, const Tensor& tensor, Location at) override;
  void expect(const std::string& output, const std::function<std::vector<double>()>& reference,
              std::optional<testing::Tolerance> tolerance, Location at) override;
  void may_vary(const std::string& output) override;

 private:
  std::size_t pick(const std::string& name, const std::vector<std::string>& options) override;
  Tensor make(const Request& request) override;

  const Decision& decide(Decision decision);
  const Decision& decide(const std::string& name, Decision::Kind kind,
                         const std::vector<std::string>& options);
  void limit(Decision& decision, const std::vector<std::string>& texts) const;
  void initialise(Named& named, const Request& request, bool has_ties) const;
  Named* find(const std::string& name);
  Named& find_output(const std::string& name);

  const CaseSetup& setup_;
  Chooser chooser_;
  Options options_;
  Decisions decisions_;
  std::deque<Named> tensors_;
  std::vector<DType> dtypes_{f32, bf16, f16};
  std::optional<DType> dtype_;
  std::vector<std::string> offsets_{"0", "1", "2"};
  bool is_repeat_ = false;
};

}  // namespace kiln::cli

// What `kiln check` and `kiln bench` both take.
#pragma once

#include <kiln/config.h>
#include <kiln/formula.h>

#include <CLI/CLI.hpp>
#include <set>
#include <string>
#include <vector>

#include "tools/cli/cases/run.h"

namespace kiln::cli {

struct Subjects {
  Device device;
  std::vector<const Formula*> formulas = {};
  std::vector<CaseSetup> cases = {};
  /// The name of each kernel or case that cannot be run, and why.
  std::vector<std::pair<std::string, std::string>> left_out = {};
};

class Selection {
 public:
  void add_options(CLI::App& command, const std::vector<DType>& default_dtypes);

  /// Loads the files, and gives what is named, or else all of the files', or else the library's
  /// formulas. A block kernel's name stands for the cases that launch it.
  Subjects subjects() const;
  /// What `-D` says about this formula.
  Config arguments(const Formula& formula) const;
  /// What `--dtype` says about single inputs of this formula, and about all others.
  Config input_dtypes(const Formula& formula) const;
  std::vector<DType> dtypes() const;

  std::vector<std::string> files;
  bool json = false;

 private:
  CaseSetup setup_of(const testing::CaseDefinition& definition) const;
  void check_names(const Subjects& subjects, const std::set<std::string>& decisions) const;

  std::vector<std::string> names_;
  std::vector<std::string> dtypes_;
  std::vector<DType> default_dtypes_;
  std::vector<std::string> values_;
  std::string device_;
  std::uint64_t seed_ = 1;
};

}  // namespace kiln::cli

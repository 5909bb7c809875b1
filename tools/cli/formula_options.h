// What `kiln check` and `kiln bench` both take.
#pragma once

#include <kiln/config.h>
#include <kiln/formula.h>

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace kiln::cli {

class FormulaSelection {
 public:
  void add_options(CLI::App& command, const std::vector<DType>& default_dtypes);

  /// Loads the files. The formulas are those that are named, or else those of the files, or else
  /// the library's.
  std::vector<const Formula*> formulas() const;
  /// What `-D` says about this formula.
  Config arguments(const Formula& formula) const;
  /// What `--dtype` says about single inputs of this formula, and about all others.
  Config input_dtypes(const Formula& formula) const;
  std::vector<DType> dtypes() const;
  Device device() const;

  bool json = false;

 private:
  std::vector<std::string> names_;
  std::vector<std::string> files_;
  std::vector<std::string> dtypes_;
  std::vector<DType> default_dtypes_;
  std::vector<std::string> values_;
  std::string device_;
};

}  // namespace kiln::cli

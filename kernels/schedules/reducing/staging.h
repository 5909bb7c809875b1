// The temporary tensors of a call that reduces: partial sums, and dense copies of the tensors whose
// layout a kernel cannot take.
#pragma once

#include <list>

#include "kernels/schedules/reducing/arrangement.h"
#include "kernels/schedules/sums.h"

namespace kiln::reducing {

class Staging : protected Arrangement {
 protected:
  explicit Staging(const FormulaLaunch& launch);

  Few<Level> levels() const;

  /// Gives each summed output its partial sums. An accumulated one has a row of them for each of
  /// `slices`. With `parts`, one that is summed within strands has a sum for each part.
  void redirect_sums(std::int64_t slices, std::optional<std::int64_t> parts);

  /// Replaces a tensor with a dense stand-in. With `repeats`, an input that is broadcast over a
  /// dimension of the rows stays broadcast.
  void stand_in_for(std::size_t tensor, bool repeats);
  /// Merges the dimensions that stand-ins have made one.
  void merge_dimensions();

  /// After the launches, writes the call's own outputs.
  void finish() const;

  /// What the kernel is given in place of the launch's tensors.
  Few<const Tensor*> tensors_;
  Few<Use> uses_;

 private:
  struct Partial {
    Tensor sums;
    std::vector<Extent> extents;
    const Tensor* result;
  };

  Few<Dimension*> dimensions_of(std::size_t tensor);

  std::list<Partial> partials_;
  std::list<Tensor> copies_;
  std::list<std::pair<Tensor, Tensor>> copied_outputs_;
};

}  // namespace kiln::reducing

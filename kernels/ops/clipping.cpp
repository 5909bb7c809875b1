// The norm of a list. Each program sums one chunk, so the bits are the same on every run.
#include "dsl/ops/scheduling.h"
#include "kernels/ops/support.h"
#include "kernels/schedules/lists.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::ops {
namespace {

using math::Real;

const Kernel sum_chunks(KernelDefinition{
    "kiln.sum_squares",
    {{.name = "tensors", .kind = Parameter::Kind::pointer, .is_list = true},
     {.name = "sums", .kind = Parameter::Kind::pointer}},
    [](std::span<const Binding>, std::span<const Value> values) {
      order_reductions();
      shift_vectors();
      const ListChunk chunk(values[0]);
      const Value x = cast(load(chunk.in(values[0]), chunk.mask), values[1].dtype());
      store(values[1] + program_id(0), kiln::sum(x * x));
    }});

// The dots keep them out of lists of formulas.
const FormulaOf<1> root_of_sum(detail::reducing(define_formula(
    "kiln.root_of_sum", "Value x", 1, +[](Value x) -> Results { return sqrt(kiln::sum(x)); })));
const Elementwise rescale(define_formula(
    "kiln.rescale", "Value x, Value factor", 1,
    +[](Value x, Value factor) -> Results { return x * factor; }));

}  // namespace

// The small term is PyTorch's.
KILN_ELEMENTWISE(clipping_scale, Real norm, Scalar max_norm) {
  return minimum(max_norm / (norm + 1e-6), 1);
}

Tensor global_norm(const TensorList& tensors) {
  Expect{"global_norm"}.floats("tensors", tensors[0]);
  const Tensor sums = Tensor::empty({count_chunks(tensors)}, working_dtype(tensors[0].dtype()),
                                    tensors[0].device());
  sum_chunks.launch(sums.numel(), std::array<Argument, 2>{tensors, sums}, {});
  Tensor norm = Tensor::empty({}, sums.dtype(), sums.device());
  root_of_sum.into(norm.unsqueeze(0))(sums);
  return norm;
}

Tensor clip_by_global_norm(const TensorList& tensors, double max_norm) {
  const Expect expect{"clip_by_global_norm"};
  expect.floats("tensors", tensors[0]);
  if (!(max_norm >= 0))
    expect.fail("max_norm", "must be 0 or more, but is " + Number(max_norm).to_string());
  if (const auto pair = TensorAccess::overlap_within(tensors))
    expect.fail("tensors",
                fmt::format("has tensors {} and {}, which overlap", pair->first, pair->second));
  Tensor norm = global_norm(tensors);
  rescale.into(tensors)(tensors, clipping_scale(norm, max_norm));
  return norm;
}

}  // namespace kiln::ops

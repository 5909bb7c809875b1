// The host's side of a kernel that walks rows.
#include <numeric>

#include "kernels/ops/rows.h"

namespace kiln::ops {
namespace {

Tensor with_axis_last(const Tensor& tensor, int axis) {
  if (axis >= tensor.rank() - 1) return tensor;
  std::vector<std::int64_t> dims(tensor.rank());
  std::iota(dims.begin(), dims.end(), 0);
  std::rotate(dims.begin() + axis, dims.begin() + axis + 1, dims.end());
  return tensor.permute(dims);
}

}  // namespace

KernelDefinition RowKernel::define(std::string_view name, std::vector<Parameter> parameters,
                                   Location at, const Body& body) {
  const std::size_t own = parameters.size();
  const std::vector<Parameter> added =
      parameters_of<Index, Index, int, int, int, int, RowPlan::Start, int>(
          "Index rows, Index columns, int ROWS, int BLOCK, int CHUNKS, int WHOLE, Start START, int "
          "REGISTERS");
  parameters.insert(parameters.end(), added.begin(), added.end());
  const auto traced = [own, body](std::span<const Binding> bindings,
                                  std::span<const Value> values) {
    const auto constant = [&](std::size_t index) {
      return static_cast<int>(bindings[own + 2 + index].value());
    };
    const DType dtype = bindings[0].dtype();
    const FastMath fast(dtype.size() == 2);
    if (constant(5) != 0) limit_registers(constant(5));
    Rows rows({constant(0), constant(1), constant(2), constant(3),
               static_cast<RowPlan::Start>(constant(4))},
              values[own], values[own + 1], working_dtype(dtype));
    body(rows, bindings, values);
  };
  return {std::string(name), std::move(parameters), traced, at};
}

void RowKernel::launch(const RowPlan& plan, std::int64_t rows, std::int64_t columns,
                       std::vector<Argument> arguments) const {
  if (rows == 0 || columns == 0) return;
  arguments.insert(arguments.end(), {rows, columns, plan.rows, plan.block, plan.chunks, plan.whole,
                                     plan.start, plan.registers});
  LaunchOptions options;
  options.num_warps = plan.num_warps;
  kernel_.launch(plan.programs, arguments, options);
}

Tensor as_rows(const Tensor& tensor, int axis) { return contiguous(with_axis_last(tensor, axis)); }

Tensor along_axis(const Tensor& x, int axis,
                  const std::function<void(const Tensor&, std::int64_t, std::int64_t)>& compute) {
  Tensor result = Tensor::empty_like(x);
  if (x.numel() == 0) return result;
  const Tensor moved = with_axis_last(result, axis);
  const Tensor rows = moved.is_contiguous() ? moved : Tensor::empty_like(moved);
  const std::int64_t length = x.rank() == 0 ? 1 : x.size(axis);
  compute(rows, x.numel() / length, length);
  if (!moved.is_contiguous()) moved.assign(rows);
  return result;
}

}  // namespace kiln::ops

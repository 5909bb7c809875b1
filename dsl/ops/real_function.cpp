#include "dsl/ops/real_function.h"

#include <kiln/maths.h>

#include <ranges>

namespace kiln {

OnUsersLine::OnUsersLine(const Checker& check)
    : check_(check), first_(check.tracer().scope().region.nodes.size()) {}

OnUsersLine::~OnUsersLine() {
  for (Node& node : check_.tracer().scope().region.nodes | std::views::drop(first_))
    node.location = check_.location();
}

RealFunction::RealFunction(std::string_view name, std::initializer_list<Operand> operands)
    : check_(name, std::rbegin(operands)->location),
      line_(check_),
      promoted_(check_.promote(operands, TypeRule::real)) {
  const Shape shape = check_.common_shape(operands);
  for (const Operand& operand : operands)
    operands_.push_back(check_.copy(check_.convert(operand, compute_dtype(dtype()), shape)));
  begin_ = check_.tracer().scope().region.nodes.size();
}

Value RealFunction::finish(const Value& computed, Backward backward) const {
  const Value result = check_.copy(check_.convert(computed, compute_dtype(dtype())));
  if (backward) {
    Tracer::Scope& scope = check_.tracer().scope();
    scope.calls.push_back({begin_,
                           scope.region.nodes.size(),
                           operands_,
                           {result},
                           [result, rule = std::move(backward)](std::span<const Value> gradients) {
                             return rule(gradients[0], result);
                           }});
  }
  // The backward needs the result as it is, not weak.
  return check_.weakened(check_.copy(check_.convert(result, dtype())), promoted_);
}

Value polynomial(const Value& x, std::span<const double> coefficients) {
  Operand sum = coefficients.back();
  for (const double coefficient : coefficients | std::views::reverse | std::views::drop(1))
    sum = detail::elementwise(Op::fma, {sum, x, coefficient}, Location::current());
  return sum.value;
}

}  // namespace kiln

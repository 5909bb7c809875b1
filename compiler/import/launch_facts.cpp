#include "compiler/import/launch_facts.h"

#include "dsl/trace/launch/alignment.h"
#include "dsl/trace/launch/ranges.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::kiln {
namespace {

std::optional<size_t> indexIn(ArrayRef<dsl::ValueId> ids, dsl::ValueId id) {
  const auto* found = llvm::find(ids, id);
  return found == ids.end() ? std::nullopt : std::optional<size_t>(found - ids.begin());
}

Expr spread(Expr scalar, Type like) {
  if (!isa<RankedTensorType>(like)) return scalar;
  return scalar.emitter().make<BroadcastOp>(withElementType(like, scalar.getType()), scalar);
}

void setAttribute(Value value, StringRef name, Attribute attribute) {
  if (Operation* op = value.getDefiningOp()) return op->setAttr(name, attribute);
  if (auto kernel = dyn_cast<func::FuncOp>(value.getParentBlock()->getParentOp()))
    kernel.setArgAttr(cast<BlockArgument>(value).getArgNumber(), name, attribute);
}

}  // namespace

LaunchFacts::LaunchFacts(const dsl::Trace& trace, const dsl::Assumptions& assumptions)
    : graph_(trace), hoisting_(graph_) {
  const dsl::AlignmentNeeds needs(graph_);
  const auto assume = [&](ArrayRef<dsl::AlignmentNeeds::Multiple> multiples) {
    for (const auto& each : multiples)
      known_[each.id].multiple = std::max(known_[each.id].multiple, each.multiple);
  };
  if (assumptions.aligned_pointers) {
    for (const dsl::ValueId id : needs.pointers) known_[id].multiple = kVectorBytes;
  }
  if (assumptions.aligned_strides) assume(needs.strides);
  if (assumptions.regular) {
    assume(needs.regular);
    for (const dsl::ValueId id : needs.unit_strides) known_[id].isOne = true;
  }
  if (!assumptions.narrow) return;
  const dsl::Ranges ranges(graph_);
  for (const dsl::Ranges::Step& step : ranges.steps) known_[step.id].isNatural = step.is_natural;
  for (const auto& [id, operand] : ranges.identities) known_[id].equalOperand = operand;
}

std::optional<Expr> LaunchFacts::given(const dsl::Node& node, Type type, ArrayRef<Expr> operands,
                                       ArrayRef<Expr> hoisted) const {
  const dsl::ValueGraph::Vertex& vertex = graph_[node.results[0]];
  if (!vertex.is(node.op)) return std::nullopt;
  if (const std::optional<size_t> index = indexIn(hoisting_.values, vertex.id)) {
    const Type element = getElementTypeOrSelf(type);
    return spread(hoisted[*index].resize(element.getIntOrFloatBitWidth()).bitcast(element), type);
  }
  const std::optional<int> equal = known_.lookup(vertex.id).equalOperand;
  return equal ? std::optional(operands[*equal]) : std::nullopt;
}

SmallVector<Expr> LaunchFacts::multiplier(const dsl::Node& node, Type type,
                                          ArrayRef<Expr> hoisted) const {
  if (node.op != dsl::Op::divide && node.op != dsl::Op::remainder) return {};
  const std::optional<size_t> index = indexIn(hoisting_.divisors, graph_[node.operands[1]].id);
  if (!index) return {};
  const ArrayRef<Expr> words = hoisted.drop_front(hoisting_.values.size() + 2 * *index);
  return {spread(words[0], type), spread(words[1], type)};
}

Expr LaunchFacts::annotate(dsl::ValueId id, Expr value) const {
  Emitter& emit = value.emitter();
  const Known known = known_.lookup(graph_[id].id);
  if (known.isOne) return value.constant(1);
  // A broadcast keeps what is known of its source, and equal ones stay equal for `cse`.
  const Value source = withoutBroadcasts(value);
  Operation* op = source.getDefiningOp();
  if (known.isNatural && !isa_and_present<arith::ConstantOp, ArangeOp, ReshapeOp, PermuteOp>(op))
    setAttribute(source, kNarrowAttr, emit.getBoolAttr(*known.isNatural));
  if (known.multiple == 1) return value;
  if (graph_[id].argument < 0)
    return emit.make<MultipleOfOp>(value.getType(), value, known.multiple);
  setAttribute(source, kDivisibilityAttr, emit.getI32IntegerAttr(static_cast<int>(known.multiple)));
  return value;
}

}  // namespace mlir::kiln

// What a trace says about its parameters.
#include <kiln/atomics.h>
#include <kiln/trace.h>

#include <algorithm>
#include "dsl/trace/attributes.h"

namespace kiln {
namespace {

/// Whether the node is that access, in its plain or its ordered form.
bool is(const Node& node, Op plain, AtomicForm::Kind ordered) {
  return node.op == plain ||
         (node.op == Op::atomic && attribute::get<attribute::Atomic>(node).kind == ordered);
}

/// Follows the parameters through the arithmetic that builds addresses.
class AddressAnalysis {
 public:
  explicit AddressAnalysis(const Trace& trace) : origins_(trace.types.size()) {
    for (std::size_t i = 0; i < trace.arguments.size(); ++i) {
      const ValueId id = trace.body.arguments[i];
      const auto position = static_cast<std::size_t>(trace.arguments[i].position);
      if (trace.types[id].pointer) {
        origins_[id].bases.set(position);
      } else if (trace.types[id].dtype == i64) {
        origins_[id].terms.set(position);
      }
    }
    visit(trace.body);
  }

  ParameterSet read;
  ParameterSet written;
  ParameterSet strides;

 private:
  struct Origin {
    ParameterSet bases;    ///< The pointers that the value may point into.
    ParameterSet terms;    ///< The indices that were added or multiplied into it.
    ParameterSet factors;  ///< The indices that were multiplied into it.

    void include(const Origin& other) {
      bases |= other.bases;
      terms |= other.terms;
      factors |= other.factors;
    }
    bool operator==(const Origin&) const = default;
  };

  void visit(const Region& region) {
    for (const Node& node : region.nodes) visit(node);
  }

  /// Iterates until what the loop carries stops growing.
  void visit_loop(const Node& node) {
    const Region& body = node.regions[0];
    const auto carry = [&](std::span<const ValueId> sources) {
      bool grew = false;
      for (std::size_t i = 0; i < node.results.size(); ++i) {
        Origin& carried = origins_[body.arguments[i + 1]];
        const Origin before = carried;
        carried.include(origins_[sources[i]]);
        origins_[node.results[i]] = carried;
        grew = grew || carried != before;
      }
      return grew;
    };
    carry(std::span(node.operands).subspan(1));
    do {
      visit(body);
    } while (carry(body.nodes.back().operands));
  }

  void visit(const Node& node) {
    switch (node.op) {
      case Op::load:
      case Op::store:
      case Op::atomic:
        if (!is(node, Op::store, AtomicForm::Kind::store)) read |= origins_[node.operands[0]].bases;
        if (!is(node, Op::load, AtomicForm::Kind::load))
          written |= origins_[node.operands[0]].bases;
        strides |= origins_[node.operands[0]].factors;
        break;
      case Op::inline_ptx:
        for (const ValueId operand : node.operands) read |= origins_[operand].bases;
        break;
      case Op::loop:
      case Op::while_loop:
      case Op::branch: visit_loop(node); break;
      case Op::multiply:
      case Op::shift_left: {
        Origin& origin = inherit(node);
        origin.factors = origin.terms;
        break;
      }
      case Op::add:
      case Op::subtract:
      case Op::negate:
      case Op::add_pointer:
      case Op::pointer_cast:
      case Op::broadcast:
      case Op::reshape:
      case Op::permute:
      case Op::exchange:
      case Op::list_item:
      case Op::multiple_of:
      case Op::cast:
      case Op::where: inherit(node); break;
      case Op::block: origins_[node.results[0]] = origins_[node.operands[0]]; break;
      default: break;  // A multiple of 16 says nothing about a quotient, a comparison and so on.
    }
  }

  Origin& inherit(const Node& node) {
    Origin& origin = origins_[node.results[0]];
    for (const ValueId operand : node.operands) origin.include(origins_[operand]);
    return origin;
  }

  std::vector<Origin> origins_;
};

/// `sources` has, for each value, the parameter that it is a copy of.
void find_described(const Region& region, bool in_loop, std::vector<ParameterSet>& sources,
                    Trace::Described& found) {
  for (const Node& node : region.nodes) {
    for (const Region& nested : node.regions)
      find_described(nested, in_loop || node.op == Op::loop, sources, found);
    if (node.op == Op::cast || node.op == Op::bitcast || node.op == Op::multiple_of)
      sources[node.results[0]] = sources[node.operands[0]];
    if (node.op != Op::block || !in_loop) continue;
    const std::size_t rank = (node.operands.size() - 2) / 3;
    found.bases |= sources[node.operands[1]];
    for (std::size_t dim = 0; dim < rank; ++dim) {
      found.extents |= sources[node.operands[2 + dim]];
      found.strides |= sources[node.operands[2 + rank + dim]];
    }
  }
}

}  // namespace

Trace::Described Trace::described() const {
  std::vector<ParameterSet> sources(types.size());
  for (std::size_t i = 0; i < arguments.size(); ++i)
    sources[body.arguments[i]].set(arguments[i].position);
  Described found;
  find_described(body, false, sources, found);
  return found;
}

ParameterSet Trace::read() const { return AddressAnalysis(*this).read; }

ParameterSet Trace::written() const { return AddressAnalysis(*this).written; }

ParameterSet Trace::strides() const { return AddressAnalysis(*this).strides; }

std::int64_t Trace::largest_tile() const {
  std::int64_t largest = 1;
  for (const ValueType& type : types) largest = std::max(largest, type.shape.numel());
  return largest;
}

}  // namespace kiln

// A trace as the analyses in this folder see it. They find what a launch can check or compute on
// the host, so that no thread has to. The runtime and the compiler each run them, and so agree.
#pragma once

#include <kiln/trace.h>

#include <optional>

namespace kiln {

/// Gives one vertex to all values that hold the same numbers: those that are computed alike, and
/// their broadcasts, reshapes and permutations. An operand has a lower id than its user.
class ValueGraph {
 public:
  struct Vertex {
    ValueId id;
    /// Null for an argument of the kernel or of a region.
    const Node* node = nullptr;
    /// Which of the kernel's arguments it is; or -1.
    int argument = -1;
    /// Whether it is one number for the whole launch, which the host can compute.
    bool is_uniform = false;
    /// Whether it is also plain integer arithmetic, so that a variant may assume things about it. A
    /// `bitcast` hides an `Index` from that.
    bool is_size = false;
    /// The value of an integer that no launch changes.
    std::optional<std::int64_t> constant = std::nullopt;
    /// For what a loop or a branch carries, its first value and its next one.
    std::vector<ValueId> carried = {};
    /// If the vertex is a loop's induction variable, this is the loop.
    const Node* loop = nullptr;

    bool is(Op op) const { return node != nullptr && node->op == op; }
    bool divides() const { return is(Op::divide) || is(Op::remainder); }
  };

  explicit ValueGraph(const Trace& trace);

  const Trace& trace() const { return trace_; }
  std::size_t size() const { return vertices_.size(); }
  /// All nodes in order, nested ones included.
  const std::vector<const Node*>& nodes() const { return nodes_; }
  /// A descriptor's addresses are computed by TMA, which takes the kernel's own arguments.
  bool has_descriptor() const { return has_descriptor_; }

  const Vertex& operator[](ValueId id) const { return vertices_[vertices_[id].id]; }
  const Vertex& operand(const Vertex& user, std::size_t index) const {
    return (*this)[user.node->operands[index]];
  }
  const ValueType& type(const Vertex& vertex) const { return trace_.types[vertex.id]; }

 private:
  struct Numbering;
  void add(const Region& region, Numbering& numbering);
  void add_carried(const Node& node);
  void add_result(const Node& node, Numbering& numbering);
  std::optional<std::int64_t> fold(const Vertex& vertex) const;

  const Trace& trace_;
  std::vector<Vertex> vertices_;
  std::vector<const Node*> nodes_;
  bool has_descriptor_ = false;
};

}  // namespace kiln

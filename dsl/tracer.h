#pragma once

#include <kiln/trace.h>
#include <kiln/value.h>

#include <deque>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "dsl/format.h"

namespace kiln {

/// Records the trace of the kernel whose body this thread is running.
class Tracer {
 public:
  /// A `where` between weak values. It is traced again in each type that it meets.
  struct WeakChoice {
    Value condition;
    Operand if_true;
    Operand if_false;
    /// How many choices are nested in this one, itself included.
    int depth = 1;
    std::unordered_map<DType::Code, Value> converted = {};
  };

  /// A value that is computed in a wider dtype than it has in memory.
  struct Storage {
    DType dtype;
    /// For a result, what it was rounded from. Undefined for an input.
    Value unrounded = {};
  };

  /// The nodes that one call of a formula has left in a region.
  struct Call {
    std::size_t begin;
    std::size_t end;
    /// Nothing outside the call uses its inputs, nor any of its values but the outputs.
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    /// The author's way from the outputs' gradients to the inputs'; null if it is derived.
    std::function<std::vector<Value>(std::span<const Value>)> backward;
  };

  /// A region that is being traced: the kernel's body, or that of an operation.
  struct Scope {
    Op op = Op::yield;
    std::uint32_t number = 0;
    Region region = {};
    std::vector<Call> calls = {};
    /// For a loop, its operands, and the variable that each of them but the count belongs to; null
    /// once that is destroyed.
    std::vector<Value> operands = {};
    std::vector<Value*> carried = {};
    Location location = {};
    /// How many values and nodes the trace had before it.
    ValueId first_value = 0;
    std::size_t first_node = 0;
  };

  /// Throws if this thread is not tracing a kernel.
  static Tracer& current(Location at);

  Tracer(const KernelDefinition& definition, std::span<const Binding> bindings);
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  Trace run() &&;
  void limit_registers(int count) { trace_.max_registers = count; }

  /// Throws unless the value is visible.
  ValueType type_of(const Value& value, Location at) const;

  Value emit(Op op, std::span<const Value> operands, const ValueType& result, Location at,
             std::int64_t immediate = 0);
  Value emit(Op op, std::initializer_list<Value> operands, const ValueType& result, Location at,
             std::int64_t immediate = 0) {
    return emit(op, std::span(operands), result, at, immediate);
  }
  /// Emits a node that has no result.
  Node& emit_effect(Op op, std::span<const Value> operands, Location at);

  static bool is_defined(const Value& value) { return value.defined(); }
  /// Whether the value is of this trace, and not of a region that has ended.
  bool is_visible(const Value& value) const;
  static ValueId id_of(const Value& value) { return value.id_; }
  Value value_of(ValueId id) const;
  /// The name of the kernel's parameter that the value is; empty if it is none.
  std::string_view parameter_name(const Value& value) const;

  /// The innermost one.
  Scope& scope() { return scopes_.back(); }
  std::uint32_t loop_depth() const { return static_cast<std::uint32_t>(scopes_.size() - 1); }
  /// Starts a loop or a branch that carries every variable, and returns the number of its round.
  Value open_region(Op op, const Value& count, Location at);
  void close_region(std::optional<Value> next_condition = std::nullopt);
  /// Emits a `reduce` of `tiles`, whose region is what `combine` makes of its scalar arguments.
  std::vector<Value> emit_reduce(
      std::span<const Value> tiles, int axis, const Shape& result,
      const std::function<std::vector<Value>(std::span<const Value>)>& combine, Location at);
  void check_assignment(const Value& target, const Value& source) const;
  void add_variable(Value& variable) { variables_.push_back(&variable); }
  static void remove_variable(Value& variable);

  void set_storage(const Value& value, const Storage& storage) {
    storage_.insert_or_assign(value.id_, storage);
  }
  const Storage* storage(const Value& value) const;

  bool is_weak(const Value& value) const { return weak_.contains(value.id_); }
  void make_weak(const Value& value) { weak_.insert(value.id_); }
  void make_weak(const Value& value, WeakChoice choice);
  WeakChoice* weak_choice(const Value& value);

  template <class... Arguments>
  [[noreturn]] void fail(Location at, fmt::format_string<Arguments...> message,
                         Arguments&&... arguments) const {
    report(at, fmt::format(message, std::forward<Arguments>(arguments)...));
  }

  /// See `FastMath`.
  bool fast_math = false;
  /// Inside a formula: the dtype that its floats are computed in, and the one that they would have
  /// in memory if it were not fused.
  struct Floats {
    DType computed;
    DType stored;
  };
  std::optional<Floats> formula_floats;
  /// See `DisjointLanes`.
  bool disjoint_lanes = false;
  /// Makes every explicit cast to a float one to f64, so that finite differences see no steps.
  bool ignores_rounding = false;

 private:
  [[noreturn]] void report(Location at, const std::string& message) const;
  Value add_value(const ValueType& type);
  void push_scope(Op op, Location at);
  /// Ends the innermost scope, and emits its operation with no results yet.
  Node& pop_scope(std::span<const Value> yielded, std::span<const Value> operands);
  Value add_argument(int position);

  const KernelDefinition& definition_;
  std::span<const Binding> bindings_;
  std::uint32_t serial_;
  Tracer* outer_;
  Trace trace_;
  std::size_t num_nodes_ = 0;
  std::deque<Scope> scopes_{1};
  /// The number of each value's scope, and for each scope that has ended, its line.
  std::vector<std::uint32_t> scope_of_;
  std::vector<std::optional<Location>> ended_{1};
  /// For each value, how many nodes the trace had once the last to use it was added.
  std::vector<std::size_t> last_use_;
  std::vector<Value*> variables_;
  std::unordered_map<ValueId, Storage> storage_;
  std::unordered_set<ValueId> weak_;
  std::unordered_map<ValueId, WeakChoice> weak_choices_;
};

}  // namespace kiln

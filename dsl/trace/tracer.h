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
#include "dsl/trace/attributes.h"

namespace kiln {

class Tracer;

/// In a formula that reduces, a value's span is how many neighbours in a row share it: 1, the size
/// of a group, or one of these.
inline constexpr std::int64_t row_span = INT64_MAX - 1;
inline constexpr std::int64_t constant_span = INT64_MAX;

/// The shape in which a formula is traced by itself. It stands for a tile of any shape.
inline constexpr Shape formula_tile{2};

/// Whether `FastMath` makes a difference to this operation.
bool has_approximation(Op op, DType dtype);

/// What loops and branches have done to one C++ `Value`. See escapes.cpp.
struct detail::Watch {
  Tracer* tracer;
  /// Null if the record is spare.
  Value* object = nullptr;
  /// The depth of the deepest open scope that has made it or assigned to it; 0 if none has.
  std::uint32_t written_at = 0;
  /// How many scopes had been opened when it was last copied.
  std::uint32_t read_after = 0;
  /// The record of its latest copy on the heap, which is where a growing vector has moved it.
  Watch* moved_to = nullptr;
};

/// Which differences between two traces of one body count. Swapped containers change only operands.
/// Other operations or constants may come from a generator with state of its own, which is
/// harmless.
enum class Differences : std::uint8_t { of_operands_alone, all };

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
    std::unordered_map<DType::Code, ValueId> converted = {};
  };

  /// A value that is computed in a wider dtype than it has in memory.
  struct Storage {
    DType dtype;
    /// For a result, this is the value before rounding. It is undefined for an input.
    Value unrounded = {};
  };

  /// The nodes of a region that have a backward of their own, in place of the derived one.
  struct Call {
    std::size_t begin;
    std::size_t end;
    /// Nothing outside the call uses its inputs, nor any of its values but the outputs. An absent
    /// input is undefined.
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    /// Computes the inputs' gradients from the outputs'.
    std::function<std::vector<Value>(std::span<const Value>)> backward;
  };

  /// A `Var` in a loop or a branch.
  struct Carried {
    /// Null once it is destroyed.
    Value* variable;
    ValueId before;
    /// What it is at the start of the body.
    ValueId inside;
  };

  /// A body's node, and the values that stand for what it left in C++ objects.
  struct FirstPass {
    Node node;
    std::vector<ValueId> left;
  };

  /// A region that is being traced: the kernel's body, or that of an operation.
  struct Scope {
    Op op = Op::yield;
    std::uint32_t number = 0;
    Region region = {};
    std::vector<Call> calls = {};
    /// This is a loop's trip count, or else the region's condition.
    ValueId count = 0;
    std::vector<Carried> carried = {};
    /// Values from before a loop whose C++ objects it has overwritten or destroyed.
    std::vector<std::pair<ValueId, Location>> replaced = {};
    /// While the body is traced a second time, this holds what the first time gave.
    std::optional<FirstPass> first_pass = std::nullopt;
    Location location = {};
    /// How many nodes the trace had before it.
    std::size_t first_node = 0;
    /// The least span of the values that it has used.
    std::int64_t span = constant_span;
  };

  struct Options {
    /// Whether a float that is made from integers alone is an f64 beside an f64 tensor.
    bool widens = true;
    /// If set, each body of a loop or a branch is traced twice, and these differences are errors.
    std::optional<Differences> repeats{};
  };

  /// Throws if this thread is not tracing a kernel.
  static Tracer& current(Location at);

  Tracer(const KernelDefinition& definition, std::span<const Binding> bindings, Options options);
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  Trace run();
  /// Whether `Options::widens` has made a difference.
  bool has_widened() const { return !unasked_.empty(); }
  /// Whether a loop or a branch has met `Value`s in containers, which can change unseen.
  bool has_met_containers() const { return has_met_containers_; }
  void limit_registers(int count) { trace_.max_registers = count; }
  void order_reductions() { trace_.orders_reductions = true; }
  void shift_vectors() { trace_.shifts_vectors = true; }
  void assume_nothing() { trace_.assumes_nothing = true; }

  /// Throws unless the value is visible.
  ValueType type_of(const Value& value, Location at) const;

  Value emit(Op op, std::span<const Value> operands, const ValueType& result, Location at,
             attribute::Any attribute = {});
  Value emit(Op op, std::initializer_list<Value> operands, const ValueType& result, Location at,
             attribute::Any attribute = {}) {
    return emit(op, std::span(operands), result, at, attribute);
  }
  /// Emits a node that has no result.
  Node& emit_effect(Op op, std::span<const Value> operands, Location at);

  /// Emits a node of another trace, with its regions. `ids` has this trace's id for each value that
  /// the node uses, and gets those that it defines. Its tiles take the shape `tile`.
  void copy_node(const Trace& from, const Node& node, std::unordered_map<ValueId, ValueId>& ids,
                 const Shape& tile);

  /// Whether the value is of this trace, and not of a region that has ended.
  bool is_visible(const Value& value) const;
  static ValueId id_of(const Value& value) { return value.id_; }
  static std::vector<ValueId> ids_of(std::span<const Value> values);
  Value value_of(ValueId id) const;
  /// The name of the kernel's parameter that the value is; empty if it is none.
  std::string_view parameter_name(const Value& value) const;

  /// Returns the innermost scope.
  Scope& scope() { return scopes_.back(); }
  std::uint32_t loop_depth() const { return static_cast<std::uint32_t>(scopes_.size() - 1); }
  /// Starts a loop or a branch. Its region's first argument is the number of the iteration.
  void open_region(Op op, ValueId count, Location at);
  /// Ends it, carrying the variables that it has changed. False if it has been opened once more,
  /// and its body is to be traced again.
  [[nodiscard]] bool close_region(std::optional<ValueId> next_condition = std::nullopt);
  /// Emits a `reduce` of `tiles`, whose region is what `combine` makes of its scalar arguments.
  std::vector<Value> emit_reduce(
      std::span<const Value> tiles, int axis, const Shape& result,
      const std::function<std::vector<Value>(std::span<const Value>)>& combine, Location at);
  void add_variable(Value& variable);
  static void remove_variable(Value& variable);

  void set_storage(const Value& value, const Storage& storage) {
    unwatch(storage_.insert_or_assign(value.id_, storage).first->second.unrounded);
  }
  const Storage* storage(const Value& value) const;

  std::int64_t span(const Value& value) const { return spans_[value.id_]; }
  /// A value may be taken to vary more often than it does, but not less.
  void set_span(const Value& value, std::int64_t span) { spans_[value.id_] = span; }

  /// A gradient that does not exist. It reads as 0, but a product with it is absent too, even if
  /// the other factor is infinite.
  Value make_absent(const ValueType& type, Location at);
  bool is_absent(const Value& value) const { return absent_.contains(value.id_); }

  bool is_weak(const Value& value) const { return weak_.contains(value.id_); }
  void make_weak(const Value& value) { weak_.insert(value.id_); }
  void make_weak(const Value& value, WeakChoice choice);
  WeakChoice* weak_choice(const Value& value);

  /// The dtype of a float that is made from integers and weak values alone.
  DType default_float() const { return formula_floats ? formula_floats->computed : kernel_float_; }
  /// Whether the value is an f64 only because `default_float` is. It is weak, but never becomes
  /// narrower than the f32 that it would otherwise be.
  bool is_unasked(const Value& value) const { return unasked_.contains(value.id_); }
  void make_unasked(const Value& value);
  const Options& options() const { return options_; }

  template <class... Arguments>
  [[noreturn]] void fail(Location at, fmt::format_string<Arguments...> message,
                         Arguments&&... arguments) const {
    report(at, fmt::format(message, std::forward<Arguments>(arguments)...));
  }

  /// See `FastMath`.
  std::optional<bool> fast_math;
  /// Inside a formula: the dtype that its floats are computed in, and the one that they would have
  /// in memory if it were not fused.
  struct Floats {
    DType computed;
    DType stored;
  };
  std::optional<Floats> formula_floats;
  /// The name of the innermost formula, and whether it is a `KILN_FORMULA`.
  std::string_view formula;
  bool formula_reduces = false;
  /// Whether this is the trace of a `KILN_FORMULA` by itself, the only kind that has rows.
  bool has_rows = false;
  bool has_used_rows = false;
  /// What `element_index` gives, in a formula that is called on tensors.
  std::optional<ValueId> element_index;
  bool has_used_index = false;
  /// The operands of `unpack`.
  std::vector<ValueId> unpacked;
  /// See `DisjointLanes`.
  bool disjoint_lanes = false;
  /// Makes every explicit cast to a float one to f64, so that finite differences see no steps.
  bool ignores_rounding = false;

 private:
  friend class Value;

  /// Null if this thread is tracing no kernel.
  static thread_local Tracer* current_;

  // What may not leave a loop or a branch; see escapes.cpp.
  detail::Watch& watch(const Value& object);
  static void unwatch(const Value& object);
  void note_copy(const Value& source);
  void note_assignment(const Value& target, const Value& source);
  void note_loss(const Value& object);
  void note_end(const Value& object);
  bool is_off_the_stack(const void* object) const;
  void check_replaced(const Scope& loop) const;
  void expire_survivors(std::uint32_t ended_scope);
  std::vector<Value*> survivors() const;
  std::vector<ValueId> replace_survivors(const Node& body, std::uint32_t number);
  void compare_passes(const FirstPass& first, const Node& second) const;

  ValueId take_alias(ValueId of);
  /// Has the scope's nodes use the variables that it left alone as they were before it.
  void drop_unchanged(Scope& scope);
  void check_stack(Location at);
  bool gives_absent(Op op, std::span<const Value> operands) const;
  std::int64_t least_span(std::span<const ValueId> ids) const;
  Node& add_node(Op op, std::vector<ValueId> operands, Location at);

  [[noreturn]] void report(Location at, const std::string& message) const;
  ValueId add_id(const ValueType& type);
  Value add_value(const ValueType& type) { return value_of(add_id(type)); }
  /// The line of the innermost scope's last operation.
  Location last_location() const;
  void push_scope(Op op, Location at);
  /// Ends the innermost scope, and emits its operation with no results yet.
  Node& pop_scope(std::vector<ValueId> operands);
  Value add_argument(int position);

  const KernelDefinition& definition_;
  std::span<const Binding> bindings_;
  Options options_;
  DType kernel_float_ = f32;
  std::uint32_t serial_;
  Tracer* outer_;
  Trace trace_;
  std::size_t num_nodes_ = 0;
  std::deque<Scope> scopes_{1};
  /// The number of each value's scope, and for each scope that has ended, its line.
  std::vector<std::uint32_t> scope_of_;
  std::vector<std::optional<Location>> ended_{1};
  /// For each value, this is how many nodes the trace had just after its last user was added.
  std::vector<std::size_t> last_use_;
  std::vector<std::int64_t> spans_;
  std::vector<Value*> variables_;
  /// Ids that `drop_unchanged` has freed.
  std::vector<ValueId> spare_aliases_;
  std::deque<detail::Watch> watches_;
  std::vector<detail::Watch*> spare_watches_;
  bool has_met_containers_ = false;
  /// The address of the frame that called the body, and the lowest of the stack once it is known.
  std::uintptr_t stack_start_ = 0;
  std::uintptr_t stack_end_ = 0;
  std::unordered_map<ValueId, Storage> storage_;
  std::unordered_set<ValueId> absent_;
  std::unordered_set<ValueId> weak_;
  std::unordered_set<ValueId> unasked_;
  std::unordered_map<ValueId, WeakChoice> weak_choices_;
};

/// The first node of `b` that differs from its counterpart in `a`, whatever the ids of their
/// results. It is `end` if only their numbers differ, and nothing if they mean the same.
std::optional<Location> first_difference(std::span<const Node> a,
                                         std::span<const ValueType> a_types,
                                         std::span<const Node> b,
                                         std::span<const ValueType> b_types, Location end,
                                         Differences counted);

inline constexpr std::string_view changed_state_advice =
    "That happens once, while tracing, and not each time that the body runs. Keep such state in a "
    "Var, and assign to it instead of swapping or growing its container";

/// Traces a kernel as `trace_kernel` does, and throws if a loop or a branch changes any C++ state
/// that the trace depends on.
void check_cpp_state(const KernelDefinition& definition, std::span<const Binding> bindings);

}  // namespace kiln

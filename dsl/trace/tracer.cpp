#include "dsl/trace/tracer.h"

#include <kiln/language.h>
#include <kiln/maths.h>
#include <pthread.h>

#include <atomic>

namespace kiln {
namespace {

std::atomic<std::uint32_t> next_serial = 1;

/// Stops a C++ loop that never ends before it has used up the memory.
constexpr std::size_t max_trace_nodes = 200'000;

/// The lowest address of this thread's stack.
std::uintptr_t end_of_stack() {
  pthread_attr_t attributes;
  void* lowest = nullptr;
  std::size_t bytes = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 1;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<std::uintptr_t>(lowest);
}

}  // namespace

bool has_approximation(Op op, DType dtype) {
  return dtype == f32 && (op == Op::divide || info(op).rule == TypeRule::real);
}

thread_local Tracer* Tracer::current_ = nullptr;

Tracer& Tracer::current(Location at) {
  if (current_ == nullptr) {
    throw KernelError("", to_string(at) + ": this operation can only be used inside a kernel");
  }
  return *current_;
}

Tracer::Tracer(const KernelDefinition& definition, std::span<const Binding> bindings,
               Options options)
    : definition_(definition),
      bindings_(bindings),
      options_(options),
      serial_(next_serial++),
      outer_(std::exchange(current_, this)) {}

Tracer::~Tracer() {
  for (const detail::Watch& record : watches_) {
    if (record.object != nullptr) record.object->watch_ = nullptr;
  }
  current_ = outer_;
}

Trace Tracer::run() {
  stack_start_ = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  trace_.name = definition_.name;
  trace_.location = definition_.location;
  std::vector<Value> values(bindings_.size());
  for (int i = 0; i < std::ssize(values); ++i) values[i] = add_argument(i);
  definition_.body(bindings_, values);
  if (scopes_.size() != 1) fail(scope().location, "this loop never reached the end of its body");
  trace_.body = std::move(scope().region);
  return std::move(trace_);
}

Value Tracer::add_argument(int position) {
  using Kind = Parameter::Kind;
  const Parameter& parameter = definition_.parameters[position];
  const Binding binding = bindings_[position];
  const bool pointer = parameter.kind == Kind::pointer;
  if (parameter.is_constant() || (pointer && binding == Binding::absent())) return {};

  const DType number = parameter.kind == Kind::index ? i64 : f64;
  const Value value = add_value({pointer ? binding.dtype() : number, {}, pointer});
  if (parameter.kind == Kind::scalar) make_weak(value);
  if (pointer && binding == f64 && options_.widens) kernel_float_ = f64;
  trace_.arguments.push_back({parameter.name, position});
  scope().region.arguments.push_back(value.id_);
  return value;
}

Value Tracer::value_of(ValueId id) const {
  Value value;
  value.trace_ = serial_;
  value.id_ = id;
  return value;
}

std::string_view Tracer::parameter_name(const Value& value) const {
  if (value.id_ >= trace_.arguments.size()) return {};
  return trace_.arguments[value.id_].name;
}

Location Tracer::last_location() const {
  const std::vector<Node>& nodes = scopes_.back().region.nodes;
  return nodes.empty() ? scopes_.back().location : nodes.back().location;
}

ValueId Tracer::add_id(const ValueType& type) {
  trace_.types.push_back(type);
  scope_of_.push_back(scope().number);
  last_use_.push_back(0);
  spans_.push_back(constant_span);
  return static_cast<ValueId>(trace_.types.size() - 1);
}

bool Tracer::is_visible(const Value& value) const {
  return value.trace_ == serial_ && !ended_[scope_of_[value.id_]];
}

ValueType Tracer::type_of(const Value& value, Location at) const {
  if (!value.defined()) {
    fail(at, "this value was never assigned, or is an absent pointer; test that with present()");
  }
  if (value.trace_ != serial_) {
    fail(at, "this value belongs to another trace; a kernel must not keep values between calls");
  }
  if (const std::optional<Location>& loop = ended_[scope_of_[value.id_]]) {
    fail(at,
         "this value is from inside the loop or branch at {}; only a Var declared before that "
         "can carry a value out of it",
         to_string(*loop));
  }
  return trace_.types[value.id_];
}

/// A recursion that never ends would otherwise overflow the stack before the trace is too long.
void Tracer::check_stack(Location at) {
  constexpr std::uintptr_t margin = 128 << 10;
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (stack_start_ - here < margin / 2) return;
  if (stack_end_ == 0) stack_end_ = end_of_stack();
  if (here - stack_end_ >= margin) return;
  fail(at,
       "{} calls itself without end. C++ calls are made while tracing, so only a constant can stop "
       "them",
       formula.empty() ? "a function"
                       : fmt::format("the formula '{}', or a function in it,", formula));
}

Node& Tracer::add_node(Op op, std::vector<ValueId> operands, Location at) {
  // The first trace was within the limit, and repeating its bodies multiplies the count.
  if (++num_nodes_ > max_trace_nodes * (options_.repeats ? 16 : 1)) {
    fail(at, "the kernel has more than {} operations; C++ loops are unrolled, so use a range loop",
         max_trace_nodes);
  }
  check_stack(at);
  for (const ValueId operand : operands) last_use_[operand] = num_nodes_;
  scope().span = std::min(scope().span, least_span(operands));
  Node& node = scope().region.nodes.emplace_back();
  node.op = op;
  node.location = at;
  node.disjoint = disjoint_lanes && (op == Op::load || op == Op::store);
  node.operands = std::move(operands);
  return node;
}

std::int64_t Tracer::least_span(std::span<const ValueId> ids) const {
  std::int64_t least = constant_span;
  for (const ValueId id : ids) least = std::min(least, spans_[id]);
  return least;
}

Value Tracer::make_absent(const ValueType& type, Location at) {
  Value zero = emit(Op::constant, {}, {type.dtype}, at);
  if (type.shape.rank() != 0) zero = emit(Op::broadcast, {zero}, type, at);
  absent_.insert(zero.id_);
  return zero;
}

bool Tracer::gives_absent(Op op, std::span<const Value> operands) const {
  const auto absent = [&](const Value& value) { return is_absent(value); };
  switch (op) {
    case Op::multiply: return std::ranges::any_of(operands, absent);
    case Op::fma: return absent(operands[2]) && gives_absent(Op::multiply, operands.first(2));
    case Op::where: return std::ranges::all_of(operands.subspan(1), absent);
    case Op::add:
    case Op::subtract: return std::ranges::all_of(operands, absent);
    case Op::divide:
    case Op::negate:
    case Op::cast:
    case Op::broadcast:
    case Op::row_sum:
    case Op::row_mean: return absent(operands[0]);
    default: return false;
  }
}

std::vector<ValueId> Tracer::ids_of(std::span<const Value> values) {
  std::vector<ValueId> ids(values.size());
  std::ranges::transform(values, ids.begin(), id_of);
  return ids;
}

Node& Tracer::emit_effect(Op op, std::span<const Value> operands, Location at) {
  return add_node(op, ids_of(operands), at);
}

Value Tracer::emit(Op op, std::span<const Value> operands, const ValueType& result, Location at,
                   attribute::Any attribute) {
  if (!absent_.empty()) {
    if (gives_absent(op, operands)) return make_absent(result, at);
    if (op == Op::fma && gives_absent(Op::multiply, operands.first(2)))
      return emit(Op::cast, operands.last(1), result, at);
  }
  emit_effect(op, operands, at);
  const Value value = add_value(result);
  Node& node = scope().region.nodes.back();
  node.results = {value.id_};
  attribute::set(node, attribute);
  spans_[value.id_] = least_span(node.operands);
  if (fast_math && has_approximation(op, result.dtype))
    (*fast_math ? node.fast : node.exact) = true;
  return value;
}

const Tracer::Storage* Tracer::storage(const Value& value) const {
  const auto found = storage_.find(value.id_);
  return found == storage_.end() ? nullptr : &found->second;
}

void Tracer::make_weak(const Value& value, WeakChoice choice) {
  make_weak(value);
  for (const Operand& side : {choice.if_true, choice.if_false}) {
    const WeakChoice* nested = side.is_literal ? nullptr : weak_choice(side.value);
    if (nested != nullptr) choice.depth = std::max(choice.depth, nested->depth + 1);
  }
  // Tracing it again recurses, so a longer chain is cast as any other value is.
  if (choice.depth > 256) return;
  const WeakChoice& kept = weak_choices_.emplace(value.id_, std::move(choice)).first->second;
  for (const Value* part : {&kept.condition, &kept.if_true.value, &kept.if_false.value})
    unwatch(*part);
}

void Tracer::make_unasked(const Value& value) {
  make_weak(value);
  unasked_.insert(value.id_);
}

Tracer::WeakChoice* Tracer::weak_choice(const Value& value) {
  const auto found = weak_choices_.find(value.id_);
  return found == weak_choices_.end() ? nullptr : &found->second;
}

void Tracer::report(Location at, const std::string& message) const {
  const std::string bindings = definition_.describe(bindings_);
  fail_in_kernel(definition_.name, at,
                 bindings.empty() ? message : fmt::format("{} (with {})", message, bindings));
}

void require(bool condition, std::string_view message, Location at) {
  if (!condition) Tracer::current(at).fail(at, "{}", message);
}

void limit_registers(int count, Location at) {
  Tracer& tracer = Tracer::current(at);
  if (count < 24 || count > 255)
    tracer.fail(at, "limit_registers: the count must be from 24 to 255, not {}", count);
  tracer.limit_registers(count);
}

FastMath::FastMath(bool enabled, Location at)
    : setting_(Tracer::current(at).fast_math), previous_(std::exchange(setting_, enabled)) {}

FastMath::~FastMath() { setting_ = previous_; }

DisjointLanes::DisjointLanes(Location at)
    : setting_(Tracer::current(at).disjoint_lanes), previous_(std::exchange(setting_, true)) {}

DisjointLanes::~DisjointLanes() { setting_ = previous_; }

}  // namespace kiln

#include "dsl/tracer.h"

#include <kiln/language.h>
#include <kiln/maths.h>

#include <atomic>

namespace kiln {
namespace {

thread_local Tracer* current_tracer = nullptr;
std::atomic<std::uint32_t> next_serial = 1;

/// Stops a C++ loop that never ends before it has used up the memory.
constexpr std::size_t max_trace_nodes = 200'000;

bool has_cheaper_form(Op op, DType dtype) {
  return dtype == f32 && (op == Op::divide || info(op).rule == TypeRule::real);
}

}  // namespace

Tracer& Tracer::current(Location at) {
  if (current_tracer == nullptr) {
    throw KernelError("", to_string(at) + ": this operation can only be used inside a kernel");
  }
  return *current_tracer;
}

Tracer::Tracer(const KernelDefinition& definition, std::span<const Binding> bindings)
    : definition_(definition),
      bindings_(bindings),
      serial_(next_serial++),
      outer_(std::exchange(current_tracer, this)) {}

Tracer::~Tracer() { current_tracer = outer_; }

Trace Tracer::run() && {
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

Value Tracer::add_value(const ValueType& type) {
  trace_.types.push_back(type);
  scope_of_.push_back(scope().number);
  last_use_.push_back(0);
  return value_of(static_cast<ValueId>(trace_.types.size() - 1));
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
         "leaves it",
         to_string(*loop));
  }
  return trace_.types[value.id_];
}

Node& Tracer::emit_effect(Op op, std::span<const Value> operands, Location at) {
  if (++num_nodes_ > max_trace_nodes) {
    fail(at, "the kernel has more than {} operations; C++ loops are unrolled", max_trace_nodes);
  }
  Node& node = scope().region.nodes.emplace_back();
  node.op = op;
  node.location = at;
  node.disjoint = disjoint_lanes && (op == Op::load || op == Op::store);
  for (const Value& operand : operands) {
    node.operands.push_back(operand.id_);
    last_use_[operand.id_] = num_nodes_;
  }
  return node;
}

Value Tracer::emit(Op op, std::span<const Value> operands, const ValueType& result, Location at,
                   std::int64_t immediate) {
  emit_effect(op, operands, at);
  const Value value = add_value(result);
  Node& node = scope().region.nodes.back();
  node.results = {value.id_};
  node.immediate = immediate;
  node.fast = fast_math && has_cheaper_form(op, result.dtype);
  return value;
}

std::uint32_t Value::loop_depth() {
  return current_tracer != nullptr ? current_tracer->loop_depth() : 0;
}

Value& Value::operator=(const Value& other) {
  if (this == &other) return *this;
  if (current_tracer != nullptr && id_ != other.id_) current_tracer->check_assignment(*this, other);
  trace_ = other.trace_;
  id_ = other.id_;
  return *this;
}

void Tracer::remove_variable(Value& variable) {
  for (Tracer* tracer = current_tracer; tracer != nullptr; tracer = tracer->outer_) {
    std::erase(tracer->variables_, &variable);
    for (Scope& scope : tracer->scopes_)
      std::ranges::replace(scope.carried, &variable, static_cast<Value*>(nullptr));
  }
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
  if (choice.depth <= 256) weak_choices_.emplace(value.id_, std::move(choice));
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

Trace trace_kernel(const KernelDefinition& definition, std::span<const Binding> bindings) {
  if (definition.parameters.size() > max_parameters) {
    fail_in_kernel(definition.name, definition.location,
                   fmt::format("a kernel has at most {} parameters", max_parameters));
  }
  if (bindings.size() != definition.parameters.size()) {
    refuse("bindings", "{} has {} parameters, but {} bindings were given", definition.signature(),
           definition.parameters.size(), bindings.size());
  }
  return Tracer(definition, bindings).run();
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

// The body of a loop or a branch runs once while tracing, however often it will run in the kernel.
// So what it does to a C++ object from outside it is right only if that object is a `Var`.
//
// The tracer watches each `Value` that such a body copies, makes, assigns to or destroys, and so
// finds two mistakes:
//
// - A loop reads an object and also replaces its value. The next iteration would read the old one.
// - A body leaves a value behind, in an older object or in a container, and later code uses it.
//
// Swapping two containers touches no `Value`. Only tracing again finds that; see trace_kernel.cpp.
#include "dsl/format.h"
#include "dsl/trace/tracer.h"

namespace kiln {

Value::Value() : depth_(Tracer::current_ != nullptr ? Tracer::current_->loop_depth() : 0) {}

Value::Value(const Value& other) : Value() {
  trace_ = other.trace_;
  id_ = other.id_;
  if (depth_ == 0 || !defined()) return;
  Tracer& tracer = *Tracer::current_;
  tracer.note_copy(other);
  tracer.watch(*this).written_at = depth_;
  if (other.watch_ != nullptr && tracer.is_off_the_stack(this)) other.watch_->moved_to = watch_;
}

Value& Value::operator=(const Value& other) {
  if (this == &other || (trace_ == other.trace_ && id_ == other.id_)) return *this;
  if (Tracer* tracer = Tracer::current_; tracer != nullptr && tracer->loop_depth() != 0)
    tracer->note_assignment(*this, other);
  trace_ = other.trace_;
  id_ = other.id_;
  return *this;
}

void Value::end_watch() {
  watch_->tracer->note_end(*this);
  Tracer::unwatch(*this);
}

detail::Watch& Tracer::watch(const Value& object) {
  if (object.watch_ != nullptr) return *object.watch_;
  if (spare_watches_.empty()) spare_watches_.push_back(&watches_.emplace_back());
  object.watch_ = spare_watches_.back();
  spare_watches_.pop_back();
  return *object.watch_ = {this, const_cast<Value*>(&object)};
}

void Tracer::unwatch(const Value& object) {
  detail::Watch* record = std::exchange(object.watch_, nullptr);
  if (record == nullptr) return;
  record->object = nullptr;
  record->tracer->spare_watches_.push_back(record);
}

void Tracer::note_copy(const Value& source) {
  if (source.trace_ == serial_ && source.depth_ < loop_depth() && !source.is_variable_)
    watch(source).read_after = static_cast<std::uint32_t>(ended_.size());
}

void Tracer::note_assignment(const Value& target, const Value& source) {
  note_copy(source);
  const bool is_older = target.depth_ < loop_depth();
  if (target.is_variable_) {
    if (is_older && scope().op == Op::reduce)
      fail(scope().location, "a combiner cannot assign to a Var");
    return;
  }
  if (is_older && is_visible(source) && scope_of_[source.id_] != scope().number) {
    fail(last_location(),
         "the loop or branch at {} assigns to a Value from before it, which would then change even "
         "if that never runs; declare it as a Var",
         to_string(scope().location));
  }
  note_loss(target);
  watch(target).written_at = loop_depth();
}

bool Tracer::is_off_the_stack(const void* object) const {
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  return reinterpret_cast<std::uintptr_t>(object) - here > stack_start_ - here;
}

/// A container may also have rotated its elements, which the second trace then finds.
void Tracer::note_end(const Value& object) {
  detail::Watch* copy = object.watch_->moved_to;
  if (object.depth_ >= loop_depth() || object.is_variable_ || copy == nullptr ||
      copy->object == nullptr || copy->object->id_ != object.id_ || copy == object.watch_ ||
      !is_off_the_stack(copy->object) || !is_off_the_stack(&object)) {
    note_loss(object);
    return;
  }
  copy->object->depth_ = object.depth_;
  copy->written_at = object.watch_->written_at;
  copy->read_after = object.watch_->read_after;
  has_met_containers_ = true;
}

void Tracer::note_loss(const Value& object) {
  if (object.depth_ >= loop_depth() || object.trace_ != serial_ || object.watch_ == nullptr) return;
  for (std::size_t depth = object.depth_ + 1; depth < scopes_.size(); ++depth) {
    Scope& loop = scopes_[depth];
    if (loop.op != Op::branch && scope_of_[object.id_] < loop.number &&
        object.watch_->read_after > loop.number)
      loop.replaced.emplace_back(object.id_, last_location());
  }
}

void Tracer::check_replaced(const Scope& loop) const {
  for (const auto& [id, at] : loop.replaced) {
    // A copy that no operation uses, as in `zeros_like(x)`, has read nothing.
    if (last_use_[id] <= loop.first_node) continue;
    fail(at,
         "the loop at {} reads a Value from before it and then replaces it, but the next iteration "
         "would not see that; declare it as a Var",
         to_string(loop.location));
  }
}

/// Gives each of them a value of the scope that has ended, so that using it is an error.
void Tracer::expire_survivors(std::uint32_t ended_scope) {
  std::optional<ValueId> expired;
  for (detail::Watch& record : watches_) {
    if (record.object == nullptr || record.written_at <= loop_depth()) continue;
    record.written_at = loop_depth();
    record.object->depth_ = std::min(record.object->depth_, loop_depth());
    if (record.object->trace_ != serial_) continue;
    if (!expired) scope_of_[expired.emplace(add_id({boolean}))] = ended_scope;
    record.object->id_ = *expired;
    has_met_containers_ = true;
  }
}

/// The objects in which the body that has just ended has left a value.
std::vector<Value*> Tracer::survivors() const {
  std::vector<Value*> objects;
  for (const detail::Watch& record : watches_) {
    Value* object = record.object;
    if (object != nullptr && record.written_at > loop_depth() && object->trace_ == serial_)
      objects.push_back(object);
  }
  return objects;
}

/// For the body's second pass, gives each of them a value of its own type that nothing computes.
/// Returns those that stand for a value that changes from one iteration to the next.
std::vector<ValueId> Tracer::replace_survivors(const Node& body, std::uint32_t number) {
  std::unordered_set<ValueId> varying(body.regions[0].arguments.begin(),
                                      body.regions[0].arguments.end());
  for (const Node& node : body.regions[0].nodes) {
    if (!node.regions.empty() || node.op == Op::atomic ||
        std::ranges::any_of(node.operands, [&](ValueId id) { return varying.contains(id); }))
      varying.insert(node.results.begin(), node.results.end());
  }
  std::vector<ValueId> left;
  for (Value* object : survivors()) {
    const bool varies = varying.contains(object->id_) || scope_of_[object->id_] > number;
    object->id_ = add_id(ValueType(trace_.types[object->id_]));
    if (varies) left.push_back(object->id_);
  }
  return left;
}

void Tracer::compare_passes(const FirstPass& first, const Node& second) const {
  const std::string loop = to_string(second.location);
  const auto is_read = [&](ValueId id) { return last_use_[id] != 0; };
  if (std::ranges::any_of(first.left, is_read)) {
    fail(
        second.location,
        "this loop reads a Value that its previous iteration left in a C++ object; declare it as a "
        "Var before the loop");
  }
  if (const auto line = first_difference({&first.node, 1}, trace_.types, {&second, 1}, trace_.types,
                                         second.location, *options_.repeats))
    fail(*line, "the loop or branch at {} changes C++ state that this line depends on. {}", loop,
         changed_state_advice);
}

void Tracer::add_variable(Value& variable) {
  variable.is_variable_ = true;
  variables_.push_back(&variable);
}

void Tracer::remove_variable(Value& variable) {
  for (Tracer* tracer = current_; tracer != nullptr; tracer = tracer->outer_) {
    std::erase(tracer->variables_, &variable);
    for (Scope& scope : tracer->scopes_) {
      for (Carried& carried : scope.carried) {
        if (carried.variable == &variable) carried.variable = nullptr;
      }
    }
  }
}

}  // namespace kiln

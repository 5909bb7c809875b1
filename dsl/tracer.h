#pragma once

#include <kiln/trace.h>
#include <kiln/value.h>

#include <initializer_list>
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

  /// Throws if this thread is not tracing a kernel.
  static Tracer& current(Location at);

  Tracer(const KernelDefinition& definition, std::span<const Binding> bindings);
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  Trace run() &&;

  /// Throws if the value is undefined or belongs to another trace.
  ValueType type_of(const Value& value, Location at) const;

  Value emit(Op op, std::span<const Value> operands, const ValueType& result, Location at,
             std::int64_t immediate = 0);
  Value emit(Op op, std::initializer_list<Value> operands, const ValueType& result, Location at,
             std::int64_t immediate = 0) {
    return emit(op, std::span(operands), result, at, immediate);
  }
  /// Emits a node that has no result.
  void emit_effect(Op op, std::span<const Value> operands, Location at);

  static bool is_defined(const Value& value) { return value.defined(); }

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

 private:
  [[noreturn]] void report(Location at, const std::string& message) const;
  Value add_value(const ValueType& type);
  Value add_argument(int position);

  const KernelDefinition& definition_;
  std::span<const Binding> bindings_;
  std::uint32_t serial_;
  Tracer* outer_;
  Trace trace_;
  std::unordered_set<ValueId> weak_;
  std::unordered_map<ValueId, WeakChoice> weak_choices_;
};

}  // namespace kiln

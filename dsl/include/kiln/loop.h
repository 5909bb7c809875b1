// Loops and branches that run in the kernel. C++'s own run while tracing.
#pragma once

#include <kiln/error.h>
#include <kiln/value.h>

#include <concepts>
#include <functional>
#include <iterator>

namespace kiln {

/// A value that is carried from round to round, and out of a loop or a branch. It keeps its dtype
/// and shape.
class Var : public Value {
 public:
  Var(const Value& first, Location at = Location::current());
  Var(const Var& other, Location at = Location::current()) : Var(Value(other), at) {}
  ~Var();

  Var& operator=(const Operand& next);
  // An ordinary copy assignment would make `var = value` ambiguous.
  template <std::same_as<Var> Same>
  Var& operator=(const Same& next) {
    return *this = Operand(next);
  }
  void operator=(const volatile Var&) = delete;

#define KILN_ASSIGNMENT(symbol)                         \
  Var& operator symbol## = (const Operand& b) {         \
    return *this = Operand(*this symbol b, b.location); \
  }
  KILN_ASSIGNMENT(+)
  KILN_ASSIGNMENT(-)
  KILN_ASSIGNMENT(*)
  KILN_ASSIGNMENT(/)
  KILN_ASSIGNMENT(%)
  KILN_ASSIGNMENT(&)
  KILN_ASSIGNMENT(|)
  KILN_ASSIGNMENT(^)
  KILN_ASSIGNMENT(<<)
  KILN_ASSIGNMENT(>>)
#undef KILN_ASSIGNMENT
};

struct LoopOptions {
  /// How many rounds' loads are in shared memory, or on their way there, at a time. It changes no
  /// result. 1 is no pipelining; 0 pipelines just the operands of `dot`, over 3 stages if they fit.
  int num_stages = 0;
  /// Promises that no round accesses what another writes, so that they may overlap. On sm_90, a
  /// persistent loop on 4 warps then runs on two teams, and one's epilogue hides behind the other's
  /// products.
  bool independent = false;
};

/// See `range`.
class Range {
 public:
  /// Gives one index for each time that the body is traced.
  struct Iterator {
    Value operator*() const { return range->index(); }
    void operator++() const { range->close(); }
    bool operator==(std::default_sentinel_t) const { return !range->open_; }

    Range* range;
  };

  Range(const Operand& start, const Operand& end, const Operand& step, Location at);
  Range(const Operand& start, const Operand& end, const Operand& step, LoopOptions options,
        Location at);
  /// Throws if C++ has left the loop by `break` or `return`.
  ~Range() noexcept(false);
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

  Iterator begin();
  static std::default_sentinel_t end() { return {}; }

 private:
  Value index() const;
  void close();

  Value start_;
  Value step_;
  Value count_;
  Location at_;
  LoopOptions options_;
  bool open_ = false;
  int exceptions_ = 0;
};

/// `for (Value i : range(start, end, step))` is a loop in the kernel over the i64 scalars of
/// Python's `range`. Only a `Var` takes a value out of it, and its body must change no other C++
/// state.
inline Range range(const Operand& start, const Operand& end, const Operand& step = 1,
                   Location at = Location::current()) {
  return {start, end, step, at};
}
/// `range(0, k, BLOCK_K, {.num_stages = 4})` loads ahead, unless the loop writes to memory.
inline Range range(const Operand& start, const Operand& end, const Operand& step,
                   LoopOptions options, Location at = Location::current()) {
  return {start, end, step, options, at};
}

/// Runs `body` for as long as `condition` gives a true scalar.
void while_loop(const std::function<Value()>& condition, const std::function<void()>& body,
                Location at = Location::current());

/// Runs one side, by a boolean scalar. Both are traced.
void if_then(const Value& condition, const std::function<void()>& then,
             Location at = Location::current());
void if_then_else(const Value& condition, const std::function<void()>& then,
                  const std::function<void()>& otherwise, Location at = Location::current());

}  // namespace kiln

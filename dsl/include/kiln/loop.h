/// @file
/// Loops and branches that run in the kernel.
///
/// C++'s own loops and branches run while tracing.
#pragma once

#include <kiln/error.h>
#include <kiln/value.h>

#include <concepts>
#include <functional>
#include <iterator>

#pragma GCC visibility push(default)
namespace kiln {

/// A variable that carries a value from one iteration to the next, and out of a loop or a branch.
/// It keeps its dtype and shape.
///
///     Var total = zeros({}, f32);
///     for (Value i : range(0, n)) total += load(x + i);
class Var : public Value {
 public:
  /// Makes a variable with the value, dtype and shape of `first`.
  Var(const Value& first, Location at = Location::current());
  /// Makes a separate variable that starts with the current value of `other`.
  Var(const Var& other, Location at = Location::current()) : Var(Value(other), at) {}
  /// Ends the variable, so that later loops and branches do not carry it.
  ~Var();

  /// Gives the variable its next value.
  Var& operator=(const Operand& next);
  /// Assigns another variable's value. It is a template because an ordinary copy assignment would
  /// make `var = value` ambiguous.
  template <std::same_as<Var> Same>
  Var& operator=(const Same& next) {
    return *this = Operand(next);
  }
  /// Suppresses the implicit copy assignment.
  void operator=(const volatile Var&) = delete;

#define KILN_ASSIGNMENT(symbol)                         \
  Var& operator symbol## = (const Operand& b) {         \
    return *this = Operand(*this symbol b, b.location); \
  }
  ///@{
  /// Applies the operator to the variable and `b`, and assigns the result.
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
  ///@}
#undef KILN_ASSIGNMENT
};

/// The options of a `range` loop.
struct LoopOptions {
  /// The depth of the software pipeline: how many iterations have their loads in shared memory or
  /// in flight at once. It changes no result. 1 turns pipelining off. 0 pipelines only the operands
  /// of `dot`, over 3 stages if they fit.
  int num_stages = 0;
  /// Promises that no iteration accesses what another writes, so that iterations may overlap. On
  /// sm_90, a persistent loop on 4 warps then runs on two consumer warp groups in ping-pong. The
  /// epilogue of one hides behind the matrix products of the other.
  bool independent = false;
};

/// A loop in the kernel, for use in a range-based `for`. `range` makes one.
class Range {
 public:
  /// An iterator that yields one index each time that the body is traced.
  struct Iterator {
    /// Returns the loop's index, as an i64 scalar.
    Value operator*() const { return range->index(); }
    /// Ends one trace of the body.
    void operator++() const { range->close(); }
    /// Returns whether the body has been traced for the last time.
    bool operator==(std::default_sentinel_t) const { return !range->open_; }

    Range* range;  ///< The loop that is being traced.
  };

  ///@{
  /// Takes the arguments of `range`.
  Range(const Operand& start, const Operand& end, const Operand& step, Location at);
  Range(const Operand& start, const Operand& end, const Operand& step, LoopOptions options,
        Location at);
  ///@}
  /// Throws if C++ has left the loop by `break` or `return`.
  ~Range() noexcept(false);
  ///@{
  /// A loop cannot be copied.
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ///@}

  /// Starts to trace the loop's body.
  Iterator begin();
  /// Returns the sentinel that ends the C++ loop.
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

/// Makes a loop in the kernel, whose i64 index counts as Python's `range` does. Only a `Var`
/// carries a value out of the loop. The body must change no other C++ state.
///
///     for (Value i : range(0, n)) store(x + i, i);
inline Range range(const Operand& start, const Operand& end, const Operand& step = 1,
                   Location at = Location::current()) {
  return {start, end, step, at};
}
/// Makes a loop with options. For example, `range(0, k, BLOCK_K, {.num_stages = 4})` pipelines its
/// loads, unless the loop writes to memory.
inline Range range(const Operand& start, const Operand& end, const Operand& step,
                   LoopOptions options, Location at = Location::current()) {
  return {start, end, step, options, at};
}

/// Runs `body` for as long as `condition` returns a true scalar.
///
///     Var size = full({}, 1, i64);
///     while_loop([&] { return size < n; }, [&] { size *= 2; });
void while_loop(const std::function<Value()>& condition, const std::function<void()>& body,
                Location at = Location::current());

/// Runs `then` if the boolean scalar `condition` is true.
///
///     if_then(program_id(0) == 0, [&] { store(done, true); });
void if_then(const Value& condition, const std::function<void()>& then,
             Location at = Location::current());
/// Runs `then` if the boolean scalar `condition` is true, and `otherwise` if it is false. Both are
/// traced.
void if_then_else(const Value& condition, const std::function<void()>& then,
                  const std::function<void()>& otherwise, Location at = Location::current());

}  // namespace kiln
#pragma GCC visibility pop

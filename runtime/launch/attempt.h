// Launches that give way to a generic variant, where their own code is missing or not yet compiled.
#pragma once

#include <kiln/cache.h>
#include <kiln/settings.h>

#include <utility>

#include "runtime/support/counters.h"

namespace kiln {

/// In the scope of an attempt, a launch of this thread throws no `CacheMiss` and waits for no
/// background compile. It fails the attempt instead, and is skipped, as are all launches that
/// follow it.
struct Attempt {
  /// The pointer is null outside an attempt.
  static Attempt*& current();

  /// Makes an attempt the current one, or with null suspends the current one.
  class Scope {
   public:
    explicit Scope(Attempt* attempt)
        : current_(current()), outer_(std::exchange(current_, attempt)) {}
    ~Scope() { current_ = outer_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    bool is_within_failed() const { return outer_ != nullptr && outer_->has_failed; }

   private:
    Attempt*& current_;
    Attempt* outer_;
  };

  bool has_failed = false;
};

/// Runs `specialised` as an attempt, and `generic` if that fails. So `specialised` must change no
/// result before its last launch, except by further calls of this function.
///
/// If `generic` throws a `CacheMiss`, `specialised` runs as any launch does: it waits for its
/// compiles, or throws the `CacheMiss` that names its own variant.
void launch_or_fall_back(const auto& specialised, const auto& generic) {
  const bool specialises = settings().specialise;
  if (specialises) {
    Attempt attempt;
    const Attempt::Scope scope(&attempt);
    // It still asks for its compiles, but the outer attempt's generic variant does its work.
    attempt.has_failed = scope.is_within_failed();
    specialised();
    if (!attempt.has_failed || scope.is_within_failed()) return;
  }
  const Attempt::Scope suspended(nullptr);
  try {
    generic();
    counters.fallbacks += specialises ? 1 : 0;
  } catch (const CacheMiss&) {
    specialised();
  }
}

}  // namespace kiln

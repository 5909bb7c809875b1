#pragma once

#include <mutex>
#include <vector>

#include "runtime/support/process.h"

namespace kiln {

/// Lists the existing objects of one type that have registered, in the order of their definition.
template <class T>
class Roster {
 public:
  static void add(const T* member) {
    const std::scoped_lock lock(instance().mutex_);
    instance().members_.push_back(member);
  }
  static void remove(const T* member) {
    const std::scoped_lock lock(instance().mutex_);
    std::erase(instance().members_, member);
  }
  template <class Predicate>
  static void remove_if(const Predicate& leaves) {
    const std::scoped_lock lock(instance().mutex_);
    std::erase_if(instance().members_, leaves);
  }

  /// Returns the result of calling `inspect` on the members. No member is removed during the call.
  template <class Inspect>
  static auto with_all(Inspect inspect) {
    const std::scoped_lock lock(instance().mutex_);
    return inspect(instance().members_);
  }

 private:
  /// Members register while the library is still being initialised.
  static Roster& instance() {
    static auto& roster = *new Roster;
    return roster;
  }

  Mutex mutex_;
  std::vector<const T*> members_;
};

}  // namespace kiln

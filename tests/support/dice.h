#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace kiln::test {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : generator_(seed) {}

  std::uint64_t bits() { return generator_(); }
  int below(std::int64_t count) { return static_cast<int>(bits() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class Range>
  auto pick(const Range& range) {
    return std::data(range)[below(std::ssize(range))];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick<std::initializer_list<T>>(choices);
  }

 private:
  std::mt19937_64 generator_;
};

}  // namespace kiln::test

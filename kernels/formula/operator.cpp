#include <kiln/operator.h>

#include "runtime/support/roster.h"

namespace kiln {

RegisteredOperator::RegisteredOperator(std::function<Operator()> describe)
    : describe_(std::move(describe)) {
  Roster<RegisteredOperator>::add(this);
}

RegisteredOperator::~RegisteredOperator() { Roster<RegisteredOperator>::remove(this); }

std::vector<const RegisteredOperator*> registered_operators() {
  return Roster<RegisteredOperator>::with_all(std::identity());
}

std::vector<std::string> broadcast_subscripts(std::span<const Shape> shapes) {
  int rank = 0;
  for (const Shape& shape : shapes) rank = std::max(rank, shape.rank());
  std::string whole(rank, '.');
  std::vector<std::string> all;
  for (const Shape& shape : shapes) {
    std::string& letters = all.emplace_back(shape.rank(), '.');
    for (int dim = 0; dim < shape.rank(); ++dim) {
      const int place = rank - shape.rank() + dim;
      if (shape[dim] != 1) letters[dim] = whole[place] = static_cast<char>('a' + place);
    }
  }
  all.push_back(whole);
  return all;
}

}  // namespace kiln

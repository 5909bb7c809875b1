#include <kiln/operator.h>

#include <mutex>

namespace kiln {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<const RegisteredOperator*> operators;
};

/// Never destroyed, as operators unregister while the process exits.
Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

}  // namespace

RegisteredOperator::RegisteredOperator(std::function<Operator()> describe)
    : describe_(std::move(describe)) {
  const std::scoped_lock lock(registry().mutex);
  registry().operators.push_back(this);
}

RegisteredOperator::~RegisteredOperator() {
  const std::scoped_lock lock(registry().mutex);
  std::erase(registry().operators, this);
}

std::vector<const RegisteredOperator*> registered_operators() {
  const std::scoped_lock lock(registry().mutex);
  return registry().operators;
}

std::vector<std::string> broadcast_subscripts(std::span<const Shape> shapes) {
  int rank = 0;
  for (const Shape& shape : shapes) rank = std::max(rank, shape.rank());
  std::string whole(rank, '.');
  std::vector<std::string> all;
  for (const Shape& shape : shapes) {
    std::string& own = all.emplace_back(shape.rank(), '.');
    for (int dim = 0; dim < shape.rank(); ++dim) {
      const int place = rank - shape.rank() + dim;
      if (shape[dim] != 1) own[dim] = whole[place] = static_cast<char>('a' + place);
    }
  }
  all.push_back(whole);
  return all;
}

}  // namespace kiln

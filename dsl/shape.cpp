#include <kiln/shape.h>

#include <ostream>

#include "dsl/format.h"

namespace kiln {

Shape::Shape(std::span<const std::int64_t> extents) : rank_(static_cast<int>(extents.size())) {
  if (extents.size() > max_rank) {
    refuse("shape", "a shape has at most {} dimensions, but this one has {}", max_rank,
           extents.size());
  }
  std::ranges::copy(extents, extents_.begin());
}

Shape Shape::coordinates_of(std::uint64_t position) const {
  Shape coordinates = *this;
  for (int dim = rank_; dim-- > 0; position /= (*this)[dim])
    coordinates[dim] = static_cast<std::int64_t>(position % (*this)[dim]);
  return coordinates;
}

std::string Shape::to_string() const { return fmt::format("[{}]", fmt::join(*this, ", ")); }

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << shape.to_string(); }

}  // namespace kiln

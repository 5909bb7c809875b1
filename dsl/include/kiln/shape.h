#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace kiln {

/// The extents of a tile or a tensor, outermost first. It never allocates.
class Shape {
 public:
  static constexpr int max_rank = 12;

  /// `{}` is a scalar's shape, `{rows, columns}` a matrix's.
  template <std::integral... Extents>
    requires(sizeof...(Extents) <= max_rank)
  constexpr Shape(Extents... extents)
      : extents_{static_cast<std::int64_t>(extents)...}, rank_(sizeof...(Extents)) {}
  Shape(std::span<const std::int64_t> extents);
  Shape(const std::vector<std::int64_t>& extents) : Shape(std::span(extents)) {}

  constexpr int rank() const { return rank_; }
  constexpr std::int64_t operator[](int dim) const { return begin()[dim]; }
  constexpr std::int64_t& operator[](int dim) { return extents_[static_cast<unsigned>(dim)]; }
  constexpr const std::int64_t* begin() const { return extents_.data(); }
  constexpr const std::int64_t* end() const { return extents_.data() + rank_; }

  /// The product of the extents.
  constexpr std::int64_t numel() const {
    std::int64_t product = 1;
    for (const std::int64_t extent : *this) product *= extent;
    return product;
  }

  /// Of the element that comes at `position` in row-major order.
  Shape coordinates_of(std::uint64_t position) const;

  /// For example "[3, 4]".
  std::string to_string() const;

  friend constexpr bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<std::int64_t, max_rank> extents_{};
  int rank_;
};

/// The distance in elements between neighbours along each dimension.
using Strides = Shape;

std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace kiln

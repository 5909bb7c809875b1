/// @file
/// The shapes and strides of tiles and tensors.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// The extents of a tile or a tensor, outermost first. It never allocates.
class Shape {
 public:
  /// The most dimensions that a shape may have.
  static constexpr int max_rank = 12;

  /// Takes the extents. `{}` is a scalar's shape, and `{rows, columns}` is a matrix's.
  template <std::integral... Extents>
    requires(sizeof...(Extents) <= max_rank)
  constexpr Shape(Extents... extents)
      : extents_{static_cast<std::int64_t>(extents)...}, rank_(sizeof...(Extents)) {}
  ///@{
  /// Copies the extents. Throws `ArgumentError` if there are more than `max_rank`.
  Shape(std::span<const std::int64_t> extents);
  Shape(const std::vector<std::int64_t>& extents) : Shape(std::span(extents)) {}
  ///@}

  /// Returns the number of dimensions.
  constexpr int rank() const { return rank_; }
  ///@{
  /// Accesses the extent of `dim`, which must be from 0 to `rank() - 1`. That is not checked.
  constexpr std::int64_t operator[](int dim) const { return begin()[dim]; }
  constexpr std::int64_t& operator[](int dim) { return extents_[static_cast<unsigned>(dim)]; }
  ///@}
  ///@{
  /// Iterates over the extents, outermost first.
  constexpr const std::int64_t* begin() const { return extents_.data(); }
  constexpr const std::int64_t* end() const { return extents_.data() + rank_; }
  ///@}

  /// Returns the number of elements, which is the product of the extents.
  constexpr std::int64_t numel() const {
    std::int64_t product = 1;
    for (const std::int64_t extent : *this) product *= extent;
    return product;
  }

  /// Returns the coordinates of the element at `position` in row-major order.
  Shape coordinates_of(std::uint64_t position) const;

  /// Returns text such as "[3, 4]".
  std::string to_string() const;

  /// Compares the ranks and the extents.
  friend constexpr bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<std::int64_t, max_rank> extents_{};
  int rank_;
};

/// The distance in elements between neighbours along each dimension.
using Strides = Shape;

/// Writes `shape.to_string()`.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace kiln
#pragma GCC visibility pop

// The pieces of a launch: `kernel[grid].option(...)(arguments...)`.
#pragma once

#include <kiln/definition.h>
#include <kiln/stream.h>
#include <kiln/tensor.h>
#include <kiln/tensor_list.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

namespace kiln {

/// How many programs run along each axis: `kernel[n]`, `kernel[{x, y}]` or `kernel[{x, y, z}]`.
struct Grid {
  template <std::integral X, std::integral Y = int, std::integral Z = int>
  Grid(X x, Y y = 1, Z z = 1, Location at = Location::current())
      : size{static_cast<std::int64_t>(x), static_cast<std::int64_t>(y),
             static_cast<std::int64_t>(z)},
        location(at) {}

  std::array<std::int64_t, 3> size;
  /// The line of the launch, for errors.
  Location location;
};

/// What is not given comes from `Settings`, the current stream or the kernel.
struct LaunchOptions {
  std::optional<Stream> stream;
  std::optional<int> num_warps;
  std::optional<bool> pdl;
  std::optional<bool> fuse_multiply_add;
};

/// What is passed for one parameter. It refers to its tensor, and does not keep it alive.
struct Argument {
  using Kind = Parameter::Kind;

  Argument(const Tensor& tensor) : kind(Kind::pointer), tensor(&tensor) {}
  Argument(const std::optional<Tensor>& tensor)
      : kind(Kind::pointer), tensor(tensor ? &*tensor : nullptr) {}
  Argument(const TensorList& list)
      : kind(Kind::pointer), is_list(true), tensor(&list.table()), list(&list) {}
  Argument(std::nullptr_t) : kind(Kind::pointer) {}
  Argument(std::nullopt_t) : kind(Kind::pointer) {}
  Argument(DType dtype) : kind(Kind::dtype), number(Binding(dtype).value()) {}
  template <Numeric T>
  Argument(T number) : kind(Kind::scalar), number(number) {}
  template <class T>
    requires(std::is_enum_v<T> && !Numeric<T>)
  Argument(T value) : Argument(static_cast<std::underlying_type_t<T>>(value)) {}

  /// `pointer`, `dtype`, or `scalar` for any number.
  Kind kind;
  bool is_list = false;
  const Tensor* tensor = nullptr;
  Number number = 0;
  const TensorList* list = nullptr;
};

namespace detail {

/// Whether a `T` may be passed for a parameter of type `P`.
template <class P, class T>
constexpr bool accepts() {
  if constexpr (std::is_same_v<P, Ptr>) {
    return std::is_same_v<T, Tensor> || std::is_same_v<T, std::optional<Tensor>> ||
           std::is_null_pointer_v<T> || std::is_same_v<T, std::nullopt_t>;
  } else if constexpr (std::is_same_v<P, PtrList>) {
    return std::is_same_v<T, TensorList>;
  } else if constexpr (std::is_same_v<P, Scalar>) {
    return Numeric<T>;
  } else if constexpr (std::is_same_v<P, Index> || std::is_integral_v<P>) {
    return Numeric<T> && !std::is_floating_point_v<T>;
  } else {
    return std::is_same_v<P, T>;
  }
}

template <class P>
struct ArgumentFor : Argument {
  template <class T>
    requires(accepts<P, T>())
  ArgumentFor(const T& value) : Argument(value) {}
};

}  // namespace detail

/// The setters of `LaunchOptions`, for a launcher to inherit.
template <class Launcher>
class LaunchBuilder {
 public:
  /// 1, 2, 4, 8, 16 or 32 warps run each program.
  Launcher num_warps(int count) const { return with(&LaunchOptions::num_warps, count); }
  /// A `Stream` or a `cudaStream_t`. It also decides the device.
  Launcher stream(const Stream& stream) const { return with(&LaunchOptions::stream, stream); }
  Launcher pdl(bool enabled) const { return with(&LaunchOptions::pdl, enabled); }
  Launcher fuse_multiply_add(bool enabled) const {
    return with(&LaunchOptions::fuse_multiply_add, enabled);
  }

 private:
  friend Launcher;
  LaunchBuilder() = default;

  template <class T>
  Launcher with(std::optional<T> LaunchOptions::* option, const T& value) const {
    Launcher copy = static_cast<const Launcher&>(*this);
    copy.options_.*option = value;
    return copy;
  }

  LaunchOptions options_;
};

}  // namespace kiln

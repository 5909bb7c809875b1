/// @file
/// The parts of a launch: its grid, its options and its arguments.
///
///     kernel[{x, y}].num_warps(8).stream(stream)(arguments...);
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

#pragma GCC visibility push(default)
namespace kiln {

/// The number of programs along each axis, as in `kernel[n]`, `kernel[{x, y}]` or
/// `kernel[{x, y, z}]`.
struct Grid {
  /// Takes one to three sizes of any integer type. An empty grid launches nothing.
  template <std::integral X, std::integral Y = int, std::integral Z = int>
  Grid(X x, Y y = 1, Z z = 1, Location at = Location::current())
      : size{static_cast<std::int64_t>(x), static_cast<std::int64_t>(y),
             static_cast<std::int64_t>(z)},
        location(at) {}

  std::array<std::int64_t, 3> size;  ///< The sizes along axes 0, 1 and 2.
  Location location;                 ///< The line of the launch, for error messages.
};

/// The options of a launch. `LaunchBuilder` has a setter for each.
struct LaunchOptions {
  std::optional<Stream> stream;           ///< The default is the thread's current stream.
  std::optional<int> num_warps;           ///< By default Kiln chooses it from the kernel's work.
  std::optional<bool> pdl;                ///< The default is `Settings::pdl`.
  std::optional<bool> fuse_multiply_add;  ///< The default is `Settings::fuse_multiply_add`.
};

/// What is passed for one parameter. It refers to its tensor, but does not keep it alive.
struct Argument {
  /// Arguments use the kinds of parameters.
  using Kind = Parameter::Kind;

  ///@{
  /// Passes a tensor. An empty optional passes an absent one.
  Argument(const Tensor& tensor) : kind(Kind::pointer), tensor(&tensor) {}
  Argument(const std::optional<Tensor>& tensor)
      : kind(Kind::pointer), tensor(tensor ? &*tensor : nullptr) {}
  ///@}
  /// Passes a list of tensors.
  Argument(const TensorList& list)
      : kind(Kind::pointer), is_list(true), tensor(&list.table()), list(&list) {}
  ///@{
  /// Passes an absent tensor.
  Argument(std::nullptr_t) : kind(Kind::pointer) {}
  Argument(std::nullopt_t) : kind(Kind::pointer) {}
  ///@}
  /// Passes a dtype constant.
  Argument(DType dtype) : kind(Kind::dtype), number(Binding(dtype).value()) {}
  ///@{
  /// Passes a number, a bool or an enum.
  template <Numeric T>
  Argument(T number) : kind(Kind::scalar), number(number) {}
  template <class T>
    requires(std::is_enum_v<T> && !Numeric<T>)
  Argument(T value) : Argument(static_cast<std::underlying_type_t<T>>(value)) {}
  ///@}

  Kind kind;                         ///< It is `pointer`, `dtype`, or `scalar` for any number.
  bool is_list = false;              ///< Whether a `TensorList` is passed.
  const Tensor* tensor = nullptr;    ///< The tensor, a list's table, or null.
  Number number = 0;                 ///< The number, or the code of a dtype.
  const TensorList* list = nullptr;  ///< The list, if `is_list` is set.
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

/// The setters of `LaunchOptions`, which a launcher inherits. Each returns a changed copy of the
/// launcher.
template <class Launcher>
class LaunchBuilder {
 public:
  /// Sets the number of warps that run each program: 1, 2, 4, 8, 16 or 32.
  Launcher num_warps(int count) const { return with(&LaunchOptions::num_warps, count); }
  /// Launches on a `Stream` or a `cudaStream_t`, which also decides the device.
  Launcher stream(const Stream& stream) const { return with(&LaunchOptions::stream, stream); }
  /// Turns programmatic dependent launch on or off. It applies on sm_90 and later.
  Launcher pdl(bool enabled) const { return with(&LaunchOptions::pdl, enabled); }
  /// Allows or forbids the fusing of a multiplication with an addition.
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
#pragma GCC visibility pop

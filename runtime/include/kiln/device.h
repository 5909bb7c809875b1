/// @file
/// The devices that hold tensors and run kernels.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// A device that holds tensors and runs kernels.
///
///     Tensor x = Tensor::zeros({1024}, f32, Device::cuda(1));
class Device {
 public:
  /// The back ends.
  enum class Kind : std::uint8_t {
    cuda,         ///< An NVIDIA GPU.
    cpu,          ///< The host, which runs vectorised loops with one program on each thread.
    interpreter,  ///< The reference, which evaluates the trace and checks every access.
    meta,         ///< A device whose tensors have no data, and whose launches only check and trace.
    emulator,  ///< The GPU's per-thread code, compiled for the host. It is slow, and is for tests.
  };

  /// Returns the GPU with that CUDA device index.
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  ///@{
  /// Returns a device that runs on the host. `Kind` describes each.
  static constexpr Device cpu() { return {Kind::cpu, 0}; }
  static constexpr Device emulator() { return {Kind::emulator, 0}; }
  static constexpr Device interpreter() { return {Kind::interpreter, 0}; }
  ///@}
  /// Returns the device that finds the shapes, strides and dtypes of a call's results without
  /// running it. `devices()` does not list it.
  static constexpr Device meta() { return {Kind::meta, 0}; }
  /// Parses "cuda", "cuda:1", "cpu", "emulator" or "interpreter". Throws `ArgumentError` for other
  /// text.
  static Device parse(std::string_view text);

  /// Returns the back end.
  constexpr Kind kind() const { return kind_; }
  /// Returns a GPU's index, or 0 for any other device.
  constexpr int index() const { return index_; }
  /// Returns whether the kind is `cuda`.
  constexpr bool is_gpu() const { return kind_ == Kind::cuda; }

  /// Returns a name such as "cuda:0".
  std::string to_string() const;
  /// Returns text such as "NVIDIA H100 80GB HBM3, sm_90, 79 GiB".
  std::string description() const;
  /// Returns what the device's code is compiled for, such as "sm_90". It is empty for the
  /// interpreter.
  std::string target() const;
  /// Returns the number of a GPU's multiprocessors, or of the threads of `cpu`. Use it as the grid
  /// of a persistent kernel.
  int num_processors() const;

  /// Waits for the work on all of the device's streams.
  void synchronize() const;

  /// Compares the kinds and the indices.
  friend constexpr bool operator==(Device, Device) = default;

 private:
  constexpr Device(Kind kind, int index) : kind_(kind), index_(index) {}

  Kind kind_;
  int index_;
};

/// Returns `Settings::device` if that is set, or else the first GPU, or else `cpu`. It returns
/// `meta` while `Settings::rehearsed_capability` is set.
Device default_device();

/// Returns the GPUs that Kiln can use, and then `cpu`, `emulator` and `interpreter`.
std::vector<Device> devices();

/// Writes `device.to_string()`.
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace kiln
#pragma GCC visibility pop

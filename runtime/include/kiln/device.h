#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Where tensors live and kernels run.
class Device {
 public:
  enum class Kind : std::uint8_t {
    cuda,
    cpu,          ///< Loops over the host's vectors, with one program on each thread.
    interpreter,  ///< The reference: it evaluates the trace and checks every access.
    meta,         ///< Its tensors have no elements, and its launches only check and trace.
    emulator,  ///< The GPU's per-thread code, compiled for the host. It is slow, and is for tests.
  };

  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  static constexpr Device cpu() { return {Kind::cpu, 0}; }
  static constexpr Device emulator() { return {Kind::emulator, 0}; }
  static constexpr Device interpreter() { return {Kind::interpreter, 0}; }
  /// For finding the shapes, strides and dtypes that a call would give. It is not among `devices`.
  static constexpr Device meta() { return {Kind::meta, 0}; }
  /// Reads "cuda", "cuda:1", "cpu", "emulator" or "interpreter".
  static Device parse(std::string_view text);

  constexpr Kind kind() const { return kind_; }
  constexpr int index() const { return index_; }
  constexpr bool is_gpu() const { return kind_ == Kind::cuda; }

  /// For example "cuda:0".
  std::string to_string() const;
  /// For example "NVIDIA H100 80GB HBM3, sm_90, 79 GiB".
  std::string description() const;
  /// What its code is compiled for, such as "sm_90"; empty for the interpreter.
  std::string target() const;
  /// A GPU's multiprocessors, or the threads of `cpu`: the grid for a persistent kernel.
  int num_processors() const;

  /// Waits for the work on all of its streams.
  void synchronize() const;

  friend constexpr bool operator==(Device, Device) = default;

 private:
  constexpr Device(Kind kind, int index) : kind_(kind), index_(index) {}

  Kind kind_;
  int index_;
};

/// `Settings::device` if that is set; otherwise the first GPU, or `cpu` if there is none. In a
/// rehearsal it is `meta`.
Device default_device();

/// The GPUs that Kiln can use, then `cpu`, `emulator` and `interpreter`.
std::vector<Device> devices();

std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace kiln

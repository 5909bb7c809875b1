// What each kind of device implements.
#pragma once

#include <kiln/allocator.h>
#include <kiln/launch.h>
#include <kiln/trace.h>
#include <kiln/variant.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "dsl/private_api.h"

namespace kiln {

struct EntryInfo;

/// A variant of a kernel, with all that is needed to compile it and to describe it.
struct Recipe {
  const KernelDefinition& definition;
  const std::shared_ptr<const Trace>& trace;
  /// Its `num_warps` is set.
  Variant variant;
  /// Whether that is the number that Kiln chooses by itself.
  bool default_warps;
};

struct Launch {
  const Grid& grid;
  /// There is a word for each of the trace's arguments: an address, an i64 or the bits of an f64.
  /// The hoisted arguments are appended before compiled code runs; see dsl/trace/launch/hoisting.h.
  std::span<const std::uint64_t> words;
  /// There is an argument for each parameter.
  std::span<const Argument> arguments;
  CUstream_st* stream;
  bool pdl;
};

/// A variant that is ready to run on one device.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual void launch(const Launch& launch) const = 0;
};

/// Runs recorded work on a stream.
using Replay = std::function<void(CUstream_st*)>;

class Backend {
 public:
  virtual ~Backend() = default;

  /// Backends live until the process ends. Throws if the device cannot be used.
  KILN_PRIVATE_API static Backend& of(Device device);

  virtual std::string description() const = 0;
  virtual std::string target() const = 0;
  /// Devices of one model and target share tuning results.
  virtual std::string model() const { return "host"; }
  virtual int num_processors() const { return 1; }
  /// The most programs in a cluster; 1 if the device has no clusters.
  virtual int max_cluster_size() const { return 1; }
  /// The largest grid, by axis.
  const std::array<std::int64_t, 3>& max_grid() const { return max_grid_; }

  virtual std::shared_ptr<const Executable> load(const Recipe& recipe) = 0;
  /// Does what it can of `load` for an entry that is on disk.
  virtual void preload(const EntryInfo&) {}

  virtual std::shared_ptr<Allocator> default_allocator() = 0;
  /// Whether kernels here can use a tensor that is on another device.
  virtual bool reaches(const Tensor& tensor) = 0;
  /// If either side is not this device's memory, it returns only once the copy is done.
  virtual void copy(void* to, const void* from, std::size_t bytes, bool on_device,
                    CUstream_st* stream) = 0;
  virtual void fill(void* to, std::uint64_t bits, int element_size, std::size_t count,
                    CUstream_st* stream) = 0;

  // The host does its work at once, which is what these defaults amount to.
  virtual std::shared_ptr<CUstream_st> create_stream(bool /*follows_default*/) { return nullptr; }
  virtual std::shared_ptr<void> record_event(CUstream_st*) { return nullptr; }
  virtual void wait_event(CUstream_st*, void* /*event*/) {}
  virtual void synchronize_event(void* /*event*/) {}
  virtual void synchronize_stream(CUstream_st*) {}
  virtual void synchronize() {}
  virtual bool is_capturing(CUstream_st*) { return false; }
  /// Records what `work` gives to `stream`. Empty if the device has no graphs of its own.
  virtual Replay capture(CUstream_st*, const std::function<void()>& work) {
    work();
    return nullptr;
  }

 protected:
  std::array<std::int64_t, 3> max_grid_{INT32_MAX, INT32_MAX, INT32_MAX};
};

}  // namespace kiln

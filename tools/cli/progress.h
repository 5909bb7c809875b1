#pragma once

#include <cstddef>
#include <mutex>
#include <string>

namespace kiln::cli {

/// A bar on standard error, if that is a terminal. The destructor erases it.
class Progress {
 public:
  explicit Progress(std::size_t total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Any thread may call this.
  void advance(const std::string& label);

 private:
  std::mutex mutex_;
  std::size_t done_ = 0;
  std::size_t total_;
  bool shown_;
};

}  // namespace kiln::cli

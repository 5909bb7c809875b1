// What all of the tests share.
#pragma once

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kiln/kiln.h>

#include <cmath>
#include <functional>
#include <limits>
#include <ostream>
#include <string>
#include <vector>

namespace kiln::test {

inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr std::array float_dtypes{f16, bf16, f32, f64};
inline constexpr std::array integer_dtypes{i8, i16, i32, i64, u8, u16, u32, u64};

/// Numbers that compare equal if they are the same, NaN and the sign of zero included.
struct Values : std::vector<double> {
  using vector::vector;
  Values(std::vector<double> values) : vector(std::move(values)) {}
  Values(const Tensor& tensor) : vector(tensor.to_vector<double>()) {}

  friend bool operator==(const Values& a, const Values& b);
  friend std::ostream& operator<<(std::ostream& out, const Values& values);
};

bool same(double a, double b);

/// The distance from `got` to `want`, in units of the last place of `dtype` at `want`.
double ulp_error(long double got, long double want, DType dtype);

/// A tensor whose elements have these bits, and the reverse.
Tensor from_bits(const std::vector<std::uint64_t>& bits, DType dtype,
                 Device device = default_device());
std::vector<std::uint64_t> bits_of(const Tensor& tensor);

Tensor random_normal(const Shape& shape, DType dtype, unsigned seed, double deviation = 2);

/// The message of the `Error` that `action` throws.
struct Message {
  explicit Message(const std::function<void()>& action);

  /// True if the text has all of the parts.
  friend bool operator==(const Message& message, const std::vector<std::string>& parts);
  friend std::ostream& operator<<(std::ostream& out, const Message& message) {
    return out << message.text;
  }

  std::string text = "(nothing was thrown)";
};

/// Changes the settings in its scope.
class ScopedSettings {
 public:
  explicit ScopedSettings(const std::function<void(Settings&)>& change);
  ~ScopedSettings() { configure(saved_); }
  ScopedSettings(const ScopedSettings&) = delete;
  ScopedSettings& operator=(const ScopedSettings&) = delete;

 private:
  Settings saved_ = settings();
};

void run_on(Device device, void (*body)());

/// Applies a function of values to tensors of one length, in a kernel of its own.
Tensor apply(const std::function<Value(const std::vector<Value>&)>& function,
             const std::vector<Tensor>& inputs, DType result);

/// The number in an environment variable, if that is set.
inline std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

/// A file beside the test program, wherever that has been copied to.
std::string beside_this_program(const std::string& name);

}  // namespace kiln::test

#define CHECK_ERROR(statement, ...) \
  CHECK(::kiln::test::Message([&] { statement; }) == (std::vector<std::string>{__VA_ARGS__}))

#define KILN_CASE_ON(device, name, body)                            \
  TEST_CASE(name " [" #device "]" * doctest::test_suite(#device)) { \
    ::kiln::test::run_on(::kiln::Device::device(), body);           \
  }
#define KILN_GPU_TEST(name, body) \
  static void body();             \
  KILN_CASE_ON(cuda, name, body)  \
  static void body()
#define KILN_THREADS_TEST(name, body) \
  static void body();                 \
  KILN_CASE_ON(emulator, name, body)  \
  KILN_GPU_TEST(name, body)
#define KILN_COMPILED_TEST(name, body) \
  static void body();                  \
  KILN_CASE_ON(cpu, name, body)        \
  KILN_THREADS_TEST(name, body)
#define KILN_DEVICE_TEST(name, body)    \
  static void body();                   \
  KILN_CASE_ON(interpreter, name, body) \
  KILN_COMPILED_TEST(name, body)

/// One body for several devices. It runs once on each, with that device as the default.
#define DEVICE_TEST(name) KILN_DEVICE_TEST(name, DOCTEST_ANONYMOUS(on_device))
#define COMPILED_TEST(name) KILN_COMPILED_TEST(name, DOCTEST_ANONYMOUS(on_device))
/// On the devices that run a GPU's threads.
#define THREADS_TEST(name) KILN_THREADS_TEST(name, DOCTEST_ANONYMOUS(on_device))
#define GPU_TEST(name) KILN_GPU_TEST(name, DOCTEST_ANONYMOUS(on_device))

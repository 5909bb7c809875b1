// A case says once how a kernel is launched. `kiln check`, `kiln bench` and `kiln cache warm` run
// it many times, and choose its sizes, dtypes, offsets and data.
//
//     KILN_CASE(twice, testing::Case& c) {
//       const auto n = c.size("n", 0, 1 << 20);
//       const Tensor x = c.input("x", {n}), y = c.output("y", {n});
//       twice[cdiv(n, 1024)](x, y, n, 1024);
//     }
#pragma once

#include <kiln/error.h>
#include <kiln/tensor.h>
#include <kiln/tolerance.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace kiln::testing {

/// A case also runs on the `meta` device, so it may read its tensors only inside `expect`. Names
/// consist of letters, digits and underscores.
class Case {
 public:
  /// Both ends are included.
  struct Range {
    double min;
    double max;
  };
  enum class Role : std::uint8_t { input, in_place, output, scratch, result };
  /// What a case asks of a tensor.
  struct Request {
    Role role;
    std::string name;
    Shape shape;
    DType dtype;
    Location at;
    std::optional<Range> range = std::nullopt;
    const std::vector<double>* values = nullptr;
  };

  virtual ~Case() = default;

  /// One of `min`, `min + step`, ... up to `max`. The bounds may depend on earlier choices.
  virtual std::int64_t size(const std::string& name, std::int64_t min, std::int64_t max,
                            std::int64_t step = 1) = 0;

  /// One of the numbers, bools, enums or dtypes. A failure is shrunk towards the first.
  template <class T>
  T choose(const std::string& name, std::initializer_list<T> options) {
    std::vector<std::string> spelled;
    for (const T option : options) spelled.push_back(spell(option));
    return options.begin()[pick(name, spelled)];
  }

  /// The dtype of the tensors that name none. Give those that are allowed before the first such
  /// tensor; otherwise they are f32, bf16 and f16.
  virtual DType dtype(const std::vector<DType>& allowed = {}) = 0;

  /// How many elements after an aligned address each later tensor may start, in place of 0, 1 or 2.
  virtual void offsets(const std::vector<std::int64_t>& allowed) = 0;

  /// A contiguous tensor that must not change. Without a range, floats are about standard normal.
  Tensor input(const std::string& name, const Shape& shape, std::optional<DType> type = {},
               std::optional<Range> range = {}, Location at = Location::current()) {
    return make({Role::input, name, shape, type ? *type : dtype(), at, range});
  }
  /// An input of integers from 0 to `count - 1`.
  Tensor indices(const std::string& name, const Shape& shape, std::int64_t count, DType type = i64,
                 Location at = Location::current()) {
    return input(name, shape, type, Range{0, static_cast<double>(count - 1)}, at);
  }
  /// An input of one dimension with your own values, such as offsets that must be in order.
  Tensor given(const std::string& name, const std::vector<double>& values, DType type,
               Location at = Location::current()) {
    return make({Role::input, name, {values.size()}, type, at, std::nullopt, &values});
  }
  /// An input that is an output too. A sum that starts at zero has the range `{{0, 0}}`.
  Tensor in_place(const std::string& name, const Shape& shape, std::optional<DType> type = {},
                  std::optional<Range> range = {}, Location at = Location::current()) {
    return make({Role::in_place, name, shape, type ? *type : dtype(), at, range});
  }
  /// Every element must be written, and none may depend on what it held before.
  Tensor output(const std::string& name, const Shape& shape, std::optional<DType> type = {},
                Location at = Location::current()) {
    return make({Role::output, name, shape, type ? *type : dtype(), at});
  }
  /// It starts as zeros, and what it ends as is not compared.
  Tensor scratch(const std::string& name, const Shape& shape, DType type,
                 Location at = Location::current()) {
    return make({Role::scratch, name, shape, type, at, Range{0, 0}});
  }
  /// Names an output that a formula or an operator has allocated.
  virtual void result(const std::string& name, const Tensor& tensor,
                      Location at = Location::current()) = 0;

  /// Gives the values that an output must end with, in row-major order. `reference` is called at
  /// once or not at all, so put it before a launch that changes what it reads.
  virtual void expect(const std::string& output,
                      const std::function<std::vector<double>()>& reference,
                      std::optional<Tolerance> tolerance = std::nullopt,
                      Location at = Location::current()) = 0;

  /// Lets an output's rounding differ between runs, as that of a sum by `atomic_add` does.
  virtual void may_vary(const std::string& output) = 0;

 private:
  virtual std::size_t pick(const std::string& name, const std::vector<std::string>& options) = 0;
  virtual Tensor make(const Request& request) = 0;

  template <class T>
  static std::string spell(T option) {
    if constexpr (std::is_same_v<T, DType>) {
      return std::string(option.name());
    } else if constexpr (std::is_enum_v<T>) {
      return std::to_string(static_cast<std::int64_t>(option));
    } else {
      return Number(option).to_string();
    }
  }
};

/// What `KILN_CASE` defines. It is among `all_cases` until it is destroyed.
struct CaseDefinition {
  CaseDefinition(const char* name, void (*body)(Case&), Location at = Location::current());
  ~CaseDefinition();
  CaseDefinition(const CaseDefinition&) = delete;
  CaseDefinition& operator=(const CaseDefinition&) = delete;

  std::string name;
  void (*body)(Case&);
  Location location;
};

/// In the order of their definition.
std::vector<const CaseDefinition*> all_cases();

}  // namespace kiln::testing

/// Defines a case at namespace scope. It may have the name of its kernel.
#define KILN_CASE(name, ...)                                                                    \
  static void name##_kiln_case_body(__VA_ARGS__);                                               \
  static const ::kiln::testing::CaseDefinition name##_kiln_case{#name, &name##_kiln_case_body}; \
  static void name##_kiln_case_body(__VA_ARGS__)

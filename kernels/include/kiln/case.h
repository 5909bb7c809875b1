/// @file
/// Test cases, which say once how a kernel is launched.
///
/// `kiln check`, `kiln bench` and `kiln cache warm` run a case many times, and choose its sizes,
/// dtypes, offsets and data. docs/cases.md is the manual.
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

#pragma GCC visibility push(default)
namespace kiln::testing {

/// The source of a case's sizes and tensors. `KILN_CASE` has an example.
///
/// A case also runs on the `meta` device, so it may read its tensors only inside `expect`. Names
/// consist of letters, digits and underscores.
class Case {
 public:
  /// The range of an input's values.
  struct Range {
    double min;  ///< The lowest value, inclusive.
    double max;  ///< The highest value, inclusive.
  };
  /// How a case uses a tensor. Each role is named after the function that gives it.
  enum class Role : std::uint8_t {
    input,     ///< The kernel only reads it.
    in_place,  ///< The kernel reads and writes it.
    output,    ///< The kernel writes every element.
    scratch,   ///< Its final values are not compared.
    result     ///< A formula or an operator has allocated it.
  };
  /// A tensor that a case asks for.
  struct Request {
    Role role;                                  ///< How the case uses it.
    std::string name;                           ///< Its name in reports and golden files.
    Shape shape;                                ///< The size of each dimension.
    DType dtype;                                ///< The element type.
    Location at;                                ///< The line that asked for it.
    std::optional<Range> range = std::nullopt;  ///< The range of its values, if the case gives one.
    const std::vector<double>* values = nullptr;  ///< The values that `given` supplies, or null.
  };

  /// Allows destruction through a pointer to this base.
  virtual ~Case() = default;

  /// Chooses one of `min`, `min + step`, ... up to `max`. The bounds may depend on earlier choices.
  virtual std::int64_t size(const std::string& name, std::int64_t min, std::int64_t max,
                            std::int64_t step = 1) = 0;

  /// Chooses one of several numbers, bools, enums or dtypes. A failure is shrunk towards the first.
  template <class T>
  T choose(const std::string& name, std::initializer_list<T> options) {
    std::vector<std::string> spelled;
    for (const T option : options) spelled.push_back(spell(option));
    return options.begin()[pick(name, spelled)];
  }

  /// Chooses the dtype of the tensors that name none. By default it is f32, bf16 or f16. To allow
  /// others, call this before the first such tensor.
  virtual DType dtype(const std::vector<DType>& allowed = {}) = 0;

  /// Sets how many elements after an aligned address each later tensor may start. The default is 0,
  /// 1 or 2.
  virtual void offsets(const std::vector<std::int64_t>& allowed) = 0;

  /// Makes a contiguous tensor that the kernel must not change. Without a range, floats are about
  /// standard normal.
  Tensor input(const std::string& name, const Shape& shape, std::optional<DType> type = {},
               std::optional<Range> range = {}, Location at = Location::current()) {
    return make({Role::input, name, shape, type ? *type : dtype(), at, range});
  }
  /// Makes an input of integers from 0 to `count - 1`.
  Tensor indices(const std::string& name, const Shape& shape, std::int64_t count, DType type = i64,
                 Location at = Location::current()) {
    return input(name, shape, type, Range{0, static_cast<double>(count - 1)}, at);
  }
  /// Makes a one-dimensional input with your own values, such as offsets that must be in order.
  Tensor given(const std::string& name, const std::vector<double>& values, DType type,
               Location at = Location::current()) {
    return make({Role::input, name, {values.size()}, type, at, std::nullopt, &values});
  }
  /// Makes an input that is an output too. For an accumulator that starts at zero, give the range
  /// `{{0, 0}}`.
  Tensor in_place(const std::string& name, const Shape& shape, std::optional<DType> type = {},
                  std::optional<Range> range = {}, Location at = Location::current()) {
    return make({Role::in_place, name, shape, type ? *type : dtype(), at, range});
  }
  /// Makes an output. The kernel must write every element, and none may depend on what the tensor
  /// held before.
  Tensor output(const std::string& name, const Shape& shape, std::optional<DType> type = {},
                Location at = Location::current()) {
    return make({Role::output, name, shape, type ? *type : dtype(), at});
  }
  /// Makes a tensor of zeros whose final values are not compared.
  Tensor scratch(const std::string& name, const Shape& shape, DType type,
                 Location at = Location::current()) {
    return make({Role::scratch, name, shape, type, at, Range{0, 0}});
  }
  /// Names an output that a formula or an operator has allocated.
  virtual void result(const std::string& name, const Tensor& tensor,
                      Location at = Location::current()) = 0;

  /// Sets the values that an output must end with, in row-major order. `reference` is called at
  /// once or not at all, so call this before a launch that changes what `reference` reads.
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

/// A registered case. `KILN_CASE` defines one.
struct CaseDefinition {
  ///@{
  /// `all_cases` lists the case from construction to destruction. It cannot be copied.
  CaseDefinition(const char* name, void (*body)(Case&), Location at = Location::current());
  ~CaseDefinition();
  CaseDefinition(const CaseDefinition&) = delete;
  CaseDefinition& operator=(const CaseDefinition&) = delete;
  ///@}

  std::string name;     ///< The name that the commands take.
  void (*body)(Case&);  ///< The function that makes the tensors and launches the kernel.
  Location location;    ///< Where the case is defined.
};

/// Returns all cases, in the order of their definition.
std::vector<const CaseDefinition*> all_cases();

}  // namespace kiln::testing
#pragma GCC visibility pop

/// Defines a case at namespace scope; its body follows in braces. It may have the name of its
/// kernel.
///
///     KILN_CASE(twice, testing::Case& c) {
///       const auto n = c.size("n", 0, 1 << 20);
///       const Tensor x = c.in_place("x", {n});
///       twice[cdiv(n, 1024)](x, n, 1024);
///     }
#define KILN_CASE(name, ...)                                                                    \
  static void name##_kiln_case_body(__VA_ARGS__);                                               \
  static const ::kiln::testing::CaseDefinition name##_kiln_case{#name, &name##_kiln_case_body}; \
  static void name##_kiln_case_body(__VA_ARGS__)

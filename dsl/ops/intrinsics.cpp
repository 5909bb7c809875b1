#include <kiln/intrinsics.h>
#include <kiln/language.h>

#include <charconv>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

constexpr std::size_t max_table_bytes = 64 << 10;
/// A GPU's printf takes 32 arguments, of which the program and the index need some.
constexpr std::size_t max_printed_values = 16;

void check_placeholders(const Checker& check, std::string_view ptx, std::size_t inputs) {
  for (std::size_t at = ptx.find('$'); at != std::string_view::npos; at = ptx.find('$', at + 1)) {
    std::size_t number = inputs + 1;
    std::from_chars(ptx.data() + at + 1, ptx.data() + ptx.size(), number);
    if (number > inputs)
      check.fail("each $ must start one of $0 to ${}, but the text has '{}'", inputs,
                 ptx.substr(at, 4));
  }
}

}  // namespace

void device_print(std::string_view prefix, const std::vector<Value>& values, Location at) {
  const Checker check("device_print", at);
  if (values.size() > max_printed_values)
    check.fail("it prints at most {} values", max_printed_values);
  const Shape shape = check.common_shape(std::vector<Operand>(values.begin(), values.end()));
  std::vector<Value> operands;
  for (const Value& value : values) {
    const DType dtype = check.number(value).dtype;
    const DType wide = dtype.is_float() ? (dtype == f64 ? f64 : f32) : dtype == u64 ? u64 : i64;
    operands.push_back(check.convert(value, wide, shape));
  }
  check.tracer().emit_effect(Op::print, operands, at).text = prefix.substr(0, prefix.find('\0'));
}

void device_assert(const Value& condition, std::string_view message, const Operand& mask,
                   Location at) {
  const Checker check("device_assert", at);
  check.expect_boolean(condition, "condition");
  check.expect_boolean(mask, "mask");
  const Value holds = check(Op::bit_or, {condition, check(Op::equal, {mask, false})});
  // The text is in the cache's key, which has no paths.
  const std::string_view path = at.file_name();
  check.tracer().emit_effect(Op::assertion, std::array{holds}, at).text =
      fmt::format("{} ({}:{})", message.substr(0, message.find('\0')),
                  path.substr(path.rfind('/') + 1), at.line());
}

Value multiple_of(const Value& x, std::int64_t divisor, Location at) {
  const Checker check("multiple_of", at);
  const ValueType type = check.type_of(x);
  if (!type.pointer && !type.dtype.is_integer())
    check.fail("it takes integers or pointers, not {}", type.to_string());
  if (divisor < 1) check.fail("the divisor must be positive, not {}", divisor);
  return check.emit(Op::multiple_of, {x}, type, attribute::Divisor{divisor});
}

void assume(const Value& condition, Location at) {
  const Checker check("assume", at);
  check.expect_boolean(condition, "condition");
  check.tracer().emit_effect(Op::assume, std::array{condition}, at);
}

Value lookup(const std::vector<Number>& table, DType dtype, const Value& indices, Location at) {
  const Checker check("lookup", at);
  const ValueType type = check.number(indices);
  if (!type.dtype.is_integer()) check.fail("the indices must be integers, not {}", type.dtype);
  if (table.size() * dtype.size() > max_table_bytes)
    check.fail("the table has {} bytes, but the limit is {}; pass it as a tensor",
               table.size() * dtype.size(), max_table_bytes);
  std::string bytes;
  for (const Number entry : table) {
    if (!entry.fits(dtype)) check.fail("{} does not fit in {}", entry.to_string(), dtype);
    for (int byte = 0; byte < dtype.size(); ++byte)
      bytes += static_cast<char>(entry.encode(dtype) >> (8 * byte));
  }
  // An index outside the table finds one more entry.
  bytes.append(dtype.size(), '\0');
  const Value inside = check(Op::minimum, {check.convert(indices, u64), table.size()});
  const Value result = check.emit(Op::lookup, {inside}, {dtype, type.shape});
  check.last_node().text = std::move(bytes);
  return result;
}

Value inline_ptx(std::string_view ptx, const std::vector<Value>& inputs, const Value& equivalent,
                 Location at) {
  const Checker check("inline_ptx", at);
  check_placeholders(check, ptx, inputs.size());
  std::vector<Operand> given{equivalent};
  given.insert(given.end(), inputs.begin(), inputs.end());
  const Shape shape = check.common_shape(given);
  std::vector<Value> operands;
  for (const Operand& operand : given) {
    const ValueType type = check.type_of(operand);
    if (!type.pointer && type.dtype.size() == 1)
      check.fail("PTX has no register for {}; cast it", type.dtype);
    // This has the kernel traced again with f32 for the floats that it makes from integers.
    if (check.tracer().has_widened() && !type.pointer && type.dtype == f64 &&
        ptx.find("64") == std::string_view::npos)
      check.fail("a value is f64, but the PTX has no 64-bit instruction; cast the value to f32");
    operands.push_back(check.broadcast(operand.value, shape));
  }
  const Value result =
      check.tracer().emit(Op::inline_ptx, operands, {check.number(equivalent).dtype, shape}, at);
  check.last_node().text = ptx;
  return result;
}

}  // namespace kiln

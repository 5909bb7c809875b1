#include <kiln/dtype.h>

#include <ostream>

#include "dsl/format.h"

namespace kiln {
namespace {

constexpr std::array<std::string_view, all_dtypes.size()> names{
    "boolean", "i8",     "i16",    "i32", "i64",  "u8",  "u16", "u32",
    "u64",     "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64"};

DType wider(DType a, DType b) { return a.size() >= b.size() ? a : b; }

}  // namespace

std::string_view DType::name() const { return names[static_cast<std::size_t>(code_)]; }

DType DType::parse(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (dtype.name() == name) return dtype;
  }
  refuse("dtype", "'{}' is not a dtype; the dtypes are {}", name, fmt::join(names, ", "));
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (a.is_fp8() || b.is_fp8()) {
    refuse("dtype", "{} and {} have no common type, because fp8 is for storage only; cast first", a,
           b);
  }
  if (a.is_float() && b.is_float()) return a.size() == b.size() ? f32 : wider(a, b);
  if (a.is_float() || b == boolean) return a;
  if (b.is_float() || a == boolean) return b;
  if (a.is_signed_integer() == b.is_signed_integer()) return wider(a, b);

  const auto [with_sign, without_sign] = a.is_signed_integer() ? std::pair(a, b) : std::pair(b, a);
  for (const DType holder : {i16, i32, i64}) {
    if (holder.size() > without_sign.size()) return wider(holder, with_sign);
  }
  refuse("dtype", "no integer type holds both {} and {}; cast one of them", a, b);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << dtype.name(); }

}  // namespace kiln

#include <kiln/dtype.h>

#include <ostream>

#include "dsl/format.h"
#include "dsl/text.h"

namespace kiln {
namespace {

constexpr std::array<std::string_view, dtype_count> names{
    "boolean", "i8",     "i16", "i32",  "i64", "u8",  "u16",    "u32",      "u64",
    "f8e4m3",  "f8e5m2", "f16", "bf16", "f32", "f64", "f8e8m0", "f4e2m1x2", "i4x2"};

/// What PyTorch, NumPy, Triton and CUDA call them, in the order of `names`. Each has a space before
/// and after it. `float8_e4m3` is absent, as in ml_dtypes it is another format than
/// `float8_e4m3fn`.
constexpr std::array<std::string_view, dtype_count> other_names{
    " bool bool_ ",
    " int8 ",
    " int16 short ",
    " int32 ",
    " int64 ",
    " uint8 ",
    " uint16 ",
    " uint32 ",
    " uint64 ",
    " float8_e4m3fn float8e4nv fp8e4m3 fp8_e4m3 fp8e4nv f8e4m3fn f8_e4m3 e4m3 e4m3fn ",
    " float8_e5m2 float8e5 fp8e5m2 fp8_e5m2 fp8e5 f8_e5m2 e5m2 ",
    " float16 fp16 half ",
    " bfloat16 ",
    " float32 fp32 single ",
    " float64 fp64 double ",
    " float8_e8m0fnu f8_e8m0 fp8e8m0 e8m0 ",
    " float4_e2m1fn_x2 ",
    " int4x2 "};

constexpr std::array libraries{"torch.", "numpy.", "np.", "cupy.", "cp.", "jnp.", "tl.", "kiln::"};

DType wider(DType a, DType b) { return a.size() >= b.size() ? a : b; }

}  // namespace

std::string_view DType::name() const { return names[static_cast<std::size_t>(code_)]; }

DType DType::parse(std::string_view name) {
  std::string word = lower_case(trimmed(name));
  for (const std::string_view library : libraries) {
    if (word.starts_with(library)) word.erase(0, library.size());
  }
  for (std::size_t i = 0; i < names.size() && word.find(' ') == std::string::npos; ++i) {
    if (names[i] == word || other_names[i].find(" " + word + " ") != std::string_view::npos)
      return DType(static_cast<DType::Code>(i));
  }
  const bool is_ambiguous =
      word == "float" || word == "int" || word == "long" || word == "fp8" || word == "float8";
  refuse("dtype", "'{}' is not a dtype{}; the dtypes are {}", name,
         is_ambiguous ? ", as libraries differ on what it means" : "", fmt::join(names, ", "));
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (a.is_encoded() || b.is_encoded()) {
    refuse("dtype", "{} and {} have no common type, because {} is for storage only", a, b,
           a.is_encoded() ? a : b);
  }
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

// Bindings as text, which is how files and people have them.
#pragma once

#include <kiln/definition.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/private_api.h"

namespace kiln {

struct NamedValue {
  std::string name;
  std::string value;

  friend bool operator==(const NamedValue&, const NamedValue&) = default;
};

using NamedValues = std::vector<NamedValue>;

KILN_PRIVATE_API NamedValues operator+(NamedValues first, const NamedValues& second);
KILN_PRIVATE_API std::optional<std::string> value_of(const NamedValues& values,
                                                     std::string_view name);
/// For example "x=f16, BLOCK_SIZE=256".
KILN_PRIVATE_API std::string join(const NamedValues& values, std::string_view separator = ", ");

/// The bindings of a kernel's pointers, and those of its constants.
NamedValues name_dtypes(const KernelDefinition& kernel, std::span<const Binding> bindings);
NamedValues name_constants(const KernelDefinition& kernel, std::span<const Binding> bindings);

}  // namespace kiln

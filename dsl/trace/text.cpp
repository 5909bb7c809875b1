// Prints a trace. The text is what the disk cache hashes, so it leaves out nothing with meaning.
#include <kiln/number.h>
#include <kiln/trace.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "dsl/format.h"
#include "dsl/trace/attributes.h"

namespace kiln {
namespace {

/// Without such a store nothing is approximated unasked, so forbidding that means nothing.
bool stores_narrow_floats(const Trace& trace, const Region& region) {
  return std::ranges::any_of(region.nodes, [&](const Node& node) {
    if (node.op != Op::store) {
      return std::ranges::any_of(
          node.regions, [&](const Region& nested) { return stores_narrow_floats(trace, nested); });
    }
    const DType dtype = trace.types[node.operands[0]].dtype;
    return dtype.is_float() && dtype.size() <= 2;
  });
}

class Printer {
 public:
  Printer(const Trace& trace, bool with_locations)
      : trace_(trace),
        with_locations_(with_locations),
        shows_exact_(stores_narrow_floats(trace, trace.body)) {}

  std::string print() && {
    write("kernel {}(", trace_.name);
    for (std::size_t i = 0; i < trace_.arguments.size(); ++i) {
      write("{}{} = {}", i == 0 ? "" : ", ", declaration(trace_.body.arguments[i]),
            trace_.arguments[i].name);
    }
    write(") {}{}{}{{",
          trace_.max_registers == 0 ? "" : fmt::format("in {} registers ", trace_.max_registers),
          trace_.orders_reductions ? "ordered " : "", trace_.shifts_vectors ? "shifted " : "");
    end_line(trace_.location);
    print_nodes(trace_.body, 1);
    write("}}\n");
    return std::move(text_);
  }

 private:
  template <class... Arguments>
  void write(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Arguments>(arguments)...);
  }

  void end_line(Location at) {
    if (with_locations_) write("  // {}", to_string(at));
    write("\n");
  }

  std::string declaration(ValueId id) const {
    return fmt::format("%{}: {}", id, trace_.types[id].to_string());
  }

  void print_declarations(std::span<const ValueId> ids) {
    for (std::size_t i = 0; i < ids.size(); ++i)
      write("{}{}", i == 0 ? "" : ", ", declaration(ids[i]));
  }

  void print_attribute(const Node& node) {
    if (node.op == Op::constant) {
      const auto bits = static_cast<std::uint64_t>(attribute::get<attribute::Bits>(node));
      const Number number = Number::decode(bits, trace_.types[node.results[0]].dtype);
      if (std::isnan(number.to_double())) {
        write(" nan({:#x})", bits);
      } else {
        write(" {}", number.to_string());
      }
    } else if ((node.operands.empty() && node.op != Op::yield) || attribute::encoded(node) != 0) {
      write(" {}", attribute::encoded(node));
    }
  }

  void print_text(const Node& node) {
    if (node.text.empty()) return;
    write(" \"");
    for (const unsigned char c : node.text) {
      const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && node.op != Op::lookup;
      plain ? write("{:c}", c) : write("\\{:02x}", c);
    }
    write("\"");
  }

  void print_nodes(const Region& region, int depth) {
    for (const Node& node : region.nodes) {
      write("{:{}}", "", 2 * depth);
      print_declarations(node.results);
      write("{}{}{}", node.results.empty() ? "" : " = ",
            node.fast                    ? "fast "
            : node.exact && shows_exact_ ? "exact "
            : node.disjoint              ? "disjoint "
                                         : "",
            info(node.op).name);
      if (!node.operands.empty()) write(" %{}", fmt::join(node.operands, ", %"));
      print_attribute(node);
      print_text(node);
      for (const Region& nested : node.regions) {
        write(" (");
        print_declarations(nested.arguments);
        write(") {{\n");
        print_nodes(nested, depth + 1);
        write("{:{}}}}", "", 2 * depth);
      }
      end_line(node.location);
    }
  }

  const Trace& trace_;
  bool with_locations_;
  bool shows_exact_;
  std::string text_;
};

}  // namespace

std::string ValueType::to_string() const {
  return fmt::format("{}{}{}", dtype, pointer ? "*" : "",
                     shape.rank() == 0 ? "" : shape.to_string());
}

std::string Trace::to_string(bool with_locations) const {
  return Printer(*this, with_locations).print();
}

}  // namespace kiln

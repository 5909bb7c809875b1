#include "runtime/interpreter/interpreter.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "dsl/format.h"
#include "runtime/host/float_environment.h"
#include "runtime/host/host_backend.h"
#include "runtime/interpreter/arithmetic.h"

namespace kiln {
namespace interpreter {
namespace {

struct Buffer {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
};

/// The values of one launch. Each program overwrites those of the one before.
class Evaluation {
 public:
  Evaluation(const Trace& trace, const Launch& launch, NanTracker* nans)
      : trace_(trace),
        nans_(nans),
        grid_(launch.grid),
        tiles_(trace.types.size()),
        buffers_(trace.arguments.size()) {
    for (std::size_t id = 0; id < tiles_.size(); ++id) {
      tiles_[id].lanes.resize(trace.types[id].shape.numel());
      if (trace.types[id].pointer) tiles_[id].arguments.resize(tiles_[id].lanes.size());
    }
    for (std::size_t i = 0; i < trace.arguments.size(); ++i) {
      Tile& tile = tiles_[trace.body.arguments[i]];
      if (const Tensor* tensor = launch.arguments[trace.arguments[i].position].tensor) {
        buffers_[i] = {static_cast<std::byte*>(tensor->data()), tensor->span_bytes()};
        tile.arguments[0] = static_cast<std::uint8_t>(i);
      } else {
        tile.lanes[0] = launch.words[i];
      }
    }
  }

  void run() {
    for (program_[2] = 0; program_[2] < grid_.size[2]; ++program_[2]) {
      for (program_[1] = 0; program_[1] < grid_.size[1]; ++program_[1]) {
        for (program_[0] = 0; program_[0] < grid_.size[0]; ++program_[0]) run(trace_.body);
      }
    }
  }

 private:
  const Tile& operand(const Node& node, std::size_t index) const {
    return tiles_[node.operands[index]];
  }
  DType dtype_of(ValueId id) const { return trace_.types[id].dtype; }

  void run(const Region& region) {
    for (const Node& node : region.nodes) {
      if (node.op == Op::store) {
        store(node);
      } else if (node.op == Op::loop) {
        loop(node);
      } else if (node.op != Op::yield) {
        compute(node, tiles_[node.results[0]]);
      }
      if (nans_ != nullptr) nans_->follow(node, tiles_, program_);
    }
  }

  /// The results hold what is carried, so that no value is overwritten while another needs it.
  void loop(const Node& node) {
    const Region& body = node.regions[0];
    const auto assign = [&](std::span<const ValueId> to, std::span<const ValueId> from) {
      for (std::size_t i = 0; i < to.size(); ++i) tiles_[to[i]] = tiles_[from[i]];
    };
    assign(node.results, std::span(node.operands).subspan(1));
    for (Lane round = 0; round < operand(node, 0).lanes[0]; ++round) {
      tiles_[body.arguments[0]].lanes[0] = round;
      assign(std::span(body.arguments).subspan(1), node.results);
      run(body);
      assign(node.results, body.nodes.back().operands);
    }
  }

  /// Pairwise, as the compiled code is.
  void sum(const Node& node, Tile& result) const {
    std::vector<Lane> terms = operand(node, 0).lanes;
    for (std::size_t half = terms.size() / 2; half != 0; half /= 2) {
      const std::span<Lane> low(terms.data(), half);
      evaluate(Op::add, dtype_of(node.results[0]),
               std::array{Lanes(low), Lanes(terms).subspan(half, half)}, low);
    }
    result.lanes[0] = terms[0];
  }

  void compute(const Node& node, Tile& result) {
    switch (node.op) {
      case Op::constant: result.lanes[0] = node.immediate; break;
      case Op::program_id: result.lanes[0] = program_[node.immediate]; break;
      case Op::num_programs: result.lanes[0] = grid_.size[node.immediate]; break;
      case Op::arange:
        std::iota(result.lanes.begin(), result.lanes.end(), Lane(node.immediate));
        break;
      case Op::broadcast: broadcast(operand(node, 0), result); break;
      case Op::add_pointer: add_pointer(node, result); break;
      case Op::pointer_cast:
      case Op::bitcast: result = operand(node, 0); break;
      case Op::load: load(node, result); break;
      case Op::cast: cast(node, result); break;
      case Op::where: where(node, result); break;
      case Op::sum: sum(node, result); break;
      default: {
        std::array<Lanes, 3> operands;
        for (std::size_t i = 0; i < node.operands.size(); ++i) operands[i] = operand(node, i).lanes;
        evaluate(node.op, dtype_of(node.operands[0]), operands, result.lanes);
      }
    }
  }

  static void broadcast(const Tile& source, Tile& result) {
    std::ranges::fill(result.lanes, source.lanes[0]);
    if (!source.arguments.empty()) std::ranges::fill(result.arguments, source.arguments[0]);
  }

  void add_pointer(const Node& node, Tile& result) const {
    const int shift = std::countr_zero(static_cast<unsigned>(dtype_of(node.results[0]).size()));
    std::ranges::transform(
        operand(node, 0).lanes, operand(node, 1).lanes, result.lanes.begin(),
        [shift](Lane bytes, Lane elements) { return bytes + (elements << shift); });
    result.arguments = operand(node, 0).arguments;
  }

  void cast(const Node& node, Tile& result) const {
    const DType from = dtype_of(node.operands[0]);
    const DType to = dtype_of(node.results[0]);
    std::ranges::transform(operand(node, 0).lanes, result.lanes.begin(), [&](Lane lane) {
      return from == to ? lane : Number::decode(lane, from).encode(to);
    });
  }

  void where(const Node& node, Tile& result) const {
    const Lanes condition = operand(node, 0).lanes;
    const std::array sides{&operand(node, 2), &operand(node, 1)};
    for (std::size_t i = 0; i < condition.size(); ++i)
      result.lanes[i] = sides[condition[i]]->lanes[i];
    for (std::size_t i = 0; i < result.arguments.size(); ++i)
      result.arguments[i] = sides[condition[i]]->arguments[i];
  }

  void load(const Node& node, Tile& result) const {
    const bool masked = node.operands.size() > 1;
    if (masked) result.lanes = operand(node, 2).lanes;
    const bool is_boolean = dtype_of(node.results[0]) == boolean;
    for_each_address(node, masked ? operand(node, 1).lanes : Lanes(),
                     [&](std::size_t i, const std::byte* address, auto element) {
                       std::memcpy(&element, address, sizeof element);
                       result.lanes[i] = is_boolean ? Lane(element != 0) : element;
                     });
  }

  void store(const Node& node) const {
    const Lanes values = operand(node, 1).lanes;
    for_each_address(node, node.operands.size() > 2 ? operand(node, 2).lanes : Lanes(),
                     [&](std::size_t i, std::byte* address, auto element) {
                       element = static_cast<decltype(element)>(values[i]);
                       std::memcpy(address, &element, sizeof element);
                     });
  }

  /// Calls `access(lane, address, an unsigned integer of the element's size)` for each live lane.
  template <class Access>
  void for_each_address(const Node& node, Lanes mask, Access access) const {
    const Tile& pointers = operand(node, 0);
    const auto visit = [&](auto element) {
      for (std::size_t i = 0; i < pointers.lanes.size(); ++i) {
        if (!mask.empty() && mask[i] == 0) continue;
        const Buffer& buffer = buffers_[pointers.arguments[i]];
        const Lane offset = pointers.lanes[i];
        const bool inside = offset < buffer.bytes && buffer.bytes - offset >= sizeof element;
        if (!inside ||
            reinterpret_cast<std::uintptr_t>(buffer.data + offset) % sizeof element != 0) {
          report(node, i, inside);
        }
        access(i, buffer.data + offset, element);
      }
    };
    switch (dtype_of(node.operands[0]).size()) {
      case 1: return visit(std::uint8_t{});
      case 2: return visit(std::uint16_t{});
      case 4: return visit(std::uint32_t{});
      default: return visit(std::uint64_t{});
    }
  }

  [[noreturn]] void report(const Node& node, std::size_t lane, bool misaligned) const {
    const std::size_t argument = operand(node, 0).arguments[lane];
    const auto bytes = static_cast<std::int64_t>(operand(node, 0).lanes[lane]);
    const DType dtype = dtype_of(node.operands[0]);
    const std::string& name = trace_.arguments[argument].name;
    const std::string fault =
        misaligned ? fmt::format("byte {} of '{}' is misaligned for {}", bytes, name, dtype)
                   : fmt::format("offset {} is outside '{}', which spans {} elements of {}",
                                 bytes / dtype.size(), name,
                                 buffers_[argument].bytes / dtype.size(), dtype);
    fail_in_kernel(trace_.name, node.location,
                   fmt::format("{} in program ({}), lane {}: {}", info(node.op).name,
                               fmt::join(program_, ", "), lane, fault));
  }

  const Trace& trace_;
  NanTracker* nans_;
  const Grid& grid_;
  std::vector<Tile> tiles_;
  std::vector<Buffer> buffers_;
  std::array<std::int64_t, 3> program_{};
};

class Interpreted : public Executable {
 public:
  explicit Interpreted(std::shared_ptr<const Trace> trace) : trace_(std::move(trace)) {}

  void launch(const Launch& launch) const override { run(*trace_, launch); }

 private:
  std::shared_ptr<const Trace> trace_;
};

class InterpreterBackend : public HostBackend {
 public:
  std::string description() const override { return "the reference, which checks every access"; }
  std::string target() const override { return ""; }
  std::shared_ptr<const Executable> load(const Recipe& recipe) override {
    return std::make_shared<Interpreted>(recipe.trace);
  }
};

}  // namespace

void run(const Trace& trace, const Launch& launch, NanTracker* nans) {
  const DefaultFloatEnvironment environment;
  Evaluation(trace, launch, nans).run();
}

}  // namespace interpreter

Backend& interpreter_backend() {
  static auto& backend = *new interpreter::InterpreterBackend;
  return backend;
}

}  // namespace kiln

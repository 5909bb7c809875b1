#include "runtime/devices/interpreter/interpreter.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "dsl/format.h"
#include "dsl/trace/attributes.h"
#include "dsl/trace/tracer.h"
#include "runtime/devices/host/float_environment.h"
#include "runtime/devices/host/host_backend.h"
#include "runtime/devices/interpreter/arithmetic.h"
#include "runtime/devices/interpreter/dot.h"
#include "runtime/devices/interpreter/memory.h"
#include "runtime/devices/interpreter/movement.h"

namespace kiln {
namespace interpreter {
namespace {

std::vector<Tile> make_tiles(const Trace& trace) {
  std::vector<Tile> tiles(trace.types.size());
  for (std::size_t id = 0; id < tiles.size(); ++id) {
    tiles[id].lanes.resize(trace.types[id].shape.numel());
    if (trace.types[id].pointer) tiles[id].buffers.resize(tiles[id].lanes.size());
  }
  return tiles;
}

/// The values of one launch. Each program overwrites those of the one before.
class Evaluation {
 public:
  Evaluation(const Trace& trace, const Launch& launch, NanTracker* nans)
      : trace_(trace),
        nans_(nans),
        grid_(launch.grid),
        tiles_(make_tiles(trace)),
        memory_(trace, launch, tiles_, program_) {}

  void run() {
    const bool backwards =
        Watcher::current() != nullptr && Watcher::current()->begin_launch(trace_);
    const auto for_each_on_axis = [&](std::size_t axis, const auto& action) {
      for (std::int64_t i = 0; i < grid_.size[axis]; ++i) {
        program_[axis] = backwards ? grid_.size[axis] - 1 - i : i;
        action();
      }
    };
    for_each_on_axis(
        2, [&] { for_each_on_axis(1, [&] { for_each_on_axis(0, [&] { run(trace_.body); }); }); });
  }

 private:
  const Tile& operand(const Node& node, std::size_t index) const {
    return tiles_[node.operands[index]];
  }
  DType dtype_of(ValueId id) const { return trace_.types[id].dtype; }

  void run(const Region& region) {
    for (const Node& node : region.nodes) {
      run(node);
      if (nans_ != nullptr) nans_->follow(node, tiles_, program_);
    }
  }

  void run(const Node& node) {
    switch (node.op) {
      case Op::load: return memory_.load(node);
      case Op::store: return memory_.store(node);
      case Op::atomic: return memory_.atomic(node);
      case Op::list_item: return memory_.open_list_item(node);
      case Op::loop:
      case Op::while_loop:
      case Op::branch: return loop(node);
      case Op::reduce: return reduce(node);
      case Op::dot: return evaluate_dot(trace_, node, tiles_);
      case Op::cluster_gather:
        throw KernelError(trace_.name, trace_.name + ": the interpreter does not support clusters");
      case Op::prefetch:
      case Op::yield: return;
      case Op::assume:
      case Op::assertion: return check(node);
      case Op::print: return print(node);
      default: return compute(node, tiles_[node.results[0]]);
    }
  }

  /// The results hold what is carried, so that no value is overwritten while another needs it.
  void loop(const Node& node) {
    const Region& body = node.regions[0];
    const std::vector<ValueId>& yielded = body.nodes.back().operands;
    const auto assign = [&](std::span<const ValueId> to, std::span<const ValueId> from) {
      for (std::size_t i = 0; i < to.size(); ++i) tiles_[to[i]] = tiles_[from[i]];
    };
    assign(node.results, std::span(node.operands).subspan(1));
    Lane trip_count = operand(node, 0).lanes[0];
    for (Lane iteration = 0; iteration < trip_count; ++iteration) {
      tiles_[body.arguments[0]].lanes[0] = iteration;
      assign(std::span(body.arguments).subspan(1), node.results);
      run(body);
      assign(node.results, yielded);
      if (node.op == Op::while_loop) trip_count += tiles_[yielded.back()].lanes[0];
    }
  }

  /// Pairwise, as the compiled code is.
  void reduce(const Node& node) {
    const Region& combiner = node.regions[0];
    const Shape& shape = trace_.types[node.operands[0]].shape;
    const std::size_t count = node.operands.size();
    const int axis = attribute::get<attribute::Axis>(node);
    const std::size_t length = shape[axis];
    const std::size_t step =
        std::reduce(shape.begin() + axis + 1, shape.end(), 1UL, std::multiplies());
    std::vector<Lane> terms(length * count);
    for (std::size_t lane = 0; lane < tiles_[node.results[0]].lanes.size(); ++lane) {
      const std::size_t first = lane / step * step * length + lane % step;
      for (std::size_t i = 0; i < terms.size(); ++i)
        terms[i] = operand(node, i % count).lanes[first + i / count * step];
      for (std::size_t pairs = length / 2; pairs != 0; pairs /= 2) {
        for (std::size_t pair = 0; pair < pairs; ++pair) {
          for (std::size_t i = 0; i < 2 * count; ++i)
            tiles_[combiner.arguments[i]].lanes[0] = terms[2 * pair * count + i];
          for (const Node& inner : combiner.nodes) run(inner);
          for (std::size_t i = 0; i < count; ++i)
            terms[pair * count + i] = operand(combiner.nodes.back(), i).lanes[0];
        }
      }
      for (std::size_t i = 0; i < count; ++i) tiles_[node.results[i]].lanes[lane] = terms[i];
    }
  }

  void compute(const Node& node, Tile& result) {
    switch (node.op) {
      case Op::constant: result.lanes[0] = attribute::get<attribute::Bits>(node); break;
      case Op::program_id: result.lanes[0] = program_[attribute::get<attribute::Axis>(node)]; break;
      case Op::num_programs:
        result.lanes[0] = grid_.size[attribute::get<attribute::Axis>(node)];
        break;
      case Op::arange:
        std::iota(result.lanes.begin(), result.lanes.end(),
                  Lane(attribute::get<attribute::Start>(node)));
        break;
      case Op::broadcast:
      case Op::permute:
      case Op::exchange:
      case Op::gather: move(node, result); break;
      case Op::add_pointer: add_pointer(node, result); break;
      case Op::multiple_of: check_multiple(node); [[fallthrough]];
      case Op::reshape:
      case Op::block:
      case Op::inline_ptx:
      case Op::pointer_cast:
      case Op::bitcast: result = operand(node, 0); break;
      case Op::cast: cast(node, result); break;
      case Op::where: where(node, result); break;
      case Op::lookup: lookup(node, result); break;
      case Op::histogram: histogram(node, result); break;
      default: {
        std::array<Lanes, 3> operands;
        for (std::size_t i = 0; i < node.operands.size(); ++i) operands[i] = operand(node, i).lanes;
        evaluate(node.op, dtype_of(node.operands[0]), operands, result.lanes);
      }
    }
  }

  void move(const Node& node, Tile& result) const {
    const Tile& source = operand(node, 0);
    if (source.lanes.size() == 1) {
      std::ranges::fill(result.lanes, source.lanes[0]);
      if (!source.buffers.empty()) std::ranges::fill(result.buffers, source.buffers[0]);
      return;
    }
    const std::vector<std::size_t> from = source_lanes(trace_, node, tiles_);
    for (std::size_t i = 0; i < result.lanes.size(); ++i) result.lanes[i] = source.lanes[from[i]];
    for (std::size_t i = 0; i < result.buffers.size(); ++i)
      result.buffers[i] = source.buffers[from[i]];
  }

  void add_pointer(const Node& node, Tile& result) const {
    const int shift = std::countr_zero(static_cast<unsigned>(dtype_of(node.results[0]).size()));
    std::ranges::transform(
        operand(node, 0).lanes, operand(node, 1).lanes, result.lanes.begin(),
        [shift](Lane bytes, Lane elements) { return bytes + (elements << shift); });
    result.buffers = operand(node, 0).buffers;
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
    for (std::size_t i = 0; i < result.buffers.size(); ++i)
      result.buffers[i] = sides[condition[i]]->buffers[i];
  }

  void lookup(const Node& node, Tile& result) const {
    const std::size_t size = dtype_of(node.results[0]).size();
    std::ranges::transform(operand(node, 0).lanes, result.lanes.begin(), [&](Lane index) {
      Lane entry = 0;
      std::memcpy(&entry, &node.text[index * size], size);
      return entry;
    });
  }

  void histogram(const Node& node, Tile& result) const {
    std::ranges::fill(result.lanes, 0);
    for (std::size_t i = 0; const Lane counts : operand(node, 1).lanes) {
      if (counts != 0) ++result.lanes[operand(node, 0).lanes[i]];
      ++i;
    }
  }

  [[noreturn]] void report(const Node& node, std::size_t lane, std::string_view fault) const {
    fail_in_kernel(trace_.name, node.location,
                   fmt::format("{} in program ({}), lane {}: {}", info(node.op).spelling,
                               fmt::join(program_, ", "), lane, fault));
  }

  void check(const Node& node) const {
    const Lanes holds = operand(node, 0).lanes;
    if (const auto broken = std::ranges::find(holds, 0); broken != holds.end())
      report(node, broken - holds.begin(),
             node.op == Op::assume ? "the condition is false" : node.text);
  }

  void check_multiple(const Node& node) const {
    const Tile& x = operand(node, 0);
    for (std::size_t lane = 0; lane < x.lanes.size(); ++lane) {
      const Number number = x.buffers.empty()
                                ? Number::decode(x.lanes[lane], dtype_of(node.operands[0]))
                                : memory_.address_of(x, lane);
      const Lane bits = number.encode(u64);
      if ((number.to_double() < 0 ? -bits : bits) % attribute::get<attribute::Divisor>(node) != 0)
        report(node, lane,
               fmt::format("{} is not a multiple of {}", number.to_string(),
                           attribute::get<attribute::Divisor>(node)));
    }
  }

  void print(const Node& node) const {
    const Shape shape = node.operands.empty() ? Shape{} : trace_.types[node.operands[0]].shape;
    for (std::int64_t lane = 0; lane < shape.numel(); ++lane) {
      std::string line =
          fmt::format("program ({}) {}{}{}", fmt::join(program_, ", "),
                      shape.rank() == 0 ? "" : shape.coordinates_of(lane).to_string(),
                      shape.rank() == 0 ? "" : " ", node.text);
      for (const ValueId id : node.operands) {
        const Number number = Number::decode(tiles_[id].lanes[lane], dtype_of(id));
        line += dtype_of(id).is_float()
                    ? fmt::format(" {:.{}g}", number.to_double(), dtype_of(id) == f64 ? 17 : 9)
                    : " " + number.to_string();
      }
      std::puts(line.c_str());
    }
  }

  const Trace& trace_;
  NanTracker* nans_;
  const Grid& grid_;
  std::vector<Tile> tiles_;
  ProgramId program_{};
  Memory memory_;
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
    if (std::ranges::any_of(recipe.trace->body.nodes, is_control_flow, &Node::op))
      check_cpp_state(recipe.definition, recipe.variant.bindings);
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
  static constinit interpreter::InterpreterBackend backend;
  return backend;
}

}  // namespace kiln

#include "tools/cli/cases/accesses.h"

#include <kiln/atomics.h>

#include <algorithm>

#include "dsl/format.h"
#include "dsl/trace/attributes.h"
#include "tools/cli/cases/fault.h"

namespace kiln::cli {
namespace {

using Role = testing::Case::Role;

bool contains(const Region& region, Op op) {
  return std::ranges::any_of(region.nodes, [&](const Node& node) {
    return node.op == op || std::ranges::any_of(node.regions, [&](const Region& inner) {
             return contains(inner, op);
           });
  });
}

void mark_used(const Region& region, std::vector<bool>& used) {
  for (const Node& node : region.nodes) {
    for (const ValueId id : node.operands) used[id] = true;
    for (const Region& inner : node.regions) mark_used(inner, used);
  }
}

std::string element_at(const Run::Named* owner, const std::byte* address) {
  if (owner == nullptr) return "one element";
  const Tensor& tensor = owner->tensor;
  return owner->element((address - static_cast<const std::byte*>(tensor.data())) /
                        tensor.dtype().size());
}

}  // namespace

bool AccessChecker::begin_launch(const Trace& trace) {
  kernel_ = trace.name;
  used_.assign(trace.types.size(), false);
  mark_used(trace.body, used_);
  launch_start_ = operations_.size();
  last_releases_.clear();
  has_acquired_ = false;
  return backwards_ && !(contains(trace.body, Op::atomic) && contains(trace.body, Op::while_loop));
}

void AccessChecker::begin_operation(const Node& node, const interpreter::ProgramId& program) {
  if (!operations_.empty() && operations_.back().program != program) has_acquired_ = false;
  operations_.push_back({&node, program});
  last_written_ = nullptr;
  is_atomic_ = node.op == Op::atomic;
  reads_ = node.op == Op::load;
  writes_ = node.op == Op::store;
  if (!is_atomic_) return;
  const auto [kind, order, scope] = attribute::get<attribute::Atomic>(node);
  reads_ = kind != AtomicForm::Kind::store;
  writes_ = kind != AtomicForm::Kind::load;
  if (scope == MemoryScope::program) return;
  // A program learns nothing from an atomic whose result it ignores.
  has_acquired_ |=
      (order == MemoryOrder::acquire || order == MemoryOrder::acq_rel) && used_[node.results[0]];
  if (order == MemoryOrder::release || order == MemoryOrder::acq_rel)
    last_releases_[program] = operations_.size();
}

const Run::Named* AccessChecker::owner_of(const std::byte* address) const {
  for (const Run::Named& named : run_.tensors()) {
    const auto offset = reinterpret_cast<std::uintptr_t>(address) -
                        reinterpret_cast<std::uintptr_t>(named.tensor.data());
    if (named.role != Role::result &&
        offset < static_cast<std::uintptr_t>(named.tensor.numel() * named.tensor.dtype().size()))
      return &named;
  }
  return nullptr;
}

AccessChecker::Cell& AccessChecker::cell_at(const std::byte* address) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  std::unique_ptr<Page>& page = pages_[number / page_size];
  if (!page) page = std::make_unique<Page>();
  return (*page)[number % page_size];
}

bool AccessChecker::is_concurrent(std::uint32_t earlier) const {
  if (earlier <= launch_start_) return false;
  const auto& [node, program] = operations_[earlier - 1];
  if (program == operations_.back().program) return false;
  const auto spans_programs = [](const Node& access) {
    return access.op == Op::atomic &&
           attribute::get<attribute::Atomic>(access).scope != MemoryScope::program;
  };
  if (spans_programs(*node) && spans_programs(*operations_.back().node)) return false;
  const auto release = last_releases_.find(program);
  return !has_acquired_ || release == last_releases_.end() || release->second < earlier;
}

std::string AccessChecker::place() const {
  return in_kernel(kernel_, operations_.back().node->location);
}

void AccessChecker::report_race(std::uint32_t earlier, const std::byte* address) const {
  const auto& [node, program] = operations_.back();
  const auto& [other_node, other_program] = operations_[earlier - 1];
  throw Fault("race",
              fmt::format("{}the {} of {} in program ({}) races with the {} in program ({}), at {}",
                          place(), info(node->op).name, element_at(owner_of(address), address),
                          fmt::join(program, ", "), info(other_node->op).name,
                          fmt::join(other_program, ", "), to_string(other_node->location)));
}

void AccessChecker::access(const std::byte* address, std::size_t bytes, std::uint64_t stored) {
  const Run::Named* owner = owner_of(address);
  if (owner != nullptr && owner->role == Role::input) {
    if (!writes_) return;
    throw Fault(
        "changed input",
        fmt::format(
            "{}it writes {}, which is an input; if that is intended, declare it with in_place",
            place(), element_at(owner, address)));
  }
  const auto now = static_cast<std::uint32_t>(operations_.size());
  Cell& cell = cell_at(address);
  const bool is_store = writes_ && !is_atomic_;
  if (is_store && cell.written == now && cell.stored != stored) {
    throw Fault("race", fmt::format("{}two lanes of program ({}) store different values to {}",
                                    place(), fmt::join(operations_.back().program, ", "),
                                    element_at(owner, address)));
  }
  const bool repeats_store = is_store && cell.written > launch_start_ && cell.stored == stored &&
                             operations_[cell.written - 1].node->op == Op::store;
  if (is_concurrent(cell.written) && !repeats_store) report_race(cell.written, address);
  if (writes_ && is_concurrent(cell.read)) report_race(cell.read, address);

  if (reads_ && cell.written == 0 && owner != nullptr && owner->role == Role::output &&
      std::count(address, address + bytes, std::byte{poison_}) == static_cast<int>(bytes))
    throw Fault("read before written", fmt::format("{}it reads {} before that is written", place(),
                                                   element_at(owner, address)));
  if (writes_) {
    cell.written = now;
    cell.stored = stored;
    if (owner != nullptr && std::exchange(last_written_, owner) != owner)
      last_writes[owner->name] = place();
  } else if (cell.read <= launch_start_) {
    // Programs run one after another, so the first reader is another program's if any is.
    cell.read = now;
  }
}

}  // namespace kiln::cli

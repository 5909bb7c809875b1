// Loads, stores, atomics and lists of pointers.
#include <kiln/atomics.h>
#include <kiln/intrinsics.h>
#include <kiln/language.h>

#include <array>
#include <vector>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

// The pointers of a write never broadcast: several lanes would write to one address.
void trace_store(const Value& pointers, const Operand& value, const Operand* mask, Cache cache,
                 Location at) {
  const Checker check("store", at);
  const ValueType type = check.pointer(pointers);
  std::vector<Value> operands{pointers, check.fit(value, "value", type.dtype, type.shape)};
  if (mask != nullptr) operands.push_back(check.fit_mask(*mask, type.shape));
  attribute::set(check.tracer().emit_effect(Op::store, operands, at), attribute::CacheHint{cache});
}

Value trace_atomic(const Checker& check, AtomicForm form, const Value& pointers,
                   const Operand& value, const Operand& mask, const Operand* expected = nullptr) {
  using Kind = AtomicForm::Kind;
  const ValueType type = check.pointer(pointers);
  if (type.dtype.size() == 1 && form.kind < Kind::load)
    check.fail("it takes dtypes of 16 bits or more, not {}", type.dtype);
  if (type.dtype.is_float() && form.kind >= Kind::bit_and && form.kind <= Kind::bit_xor)
    check.fail("it takes integers, not {}", type.dtype);
  if (form.order > MemoryOrder::acq_rel || form.scope > MemoryScope::system)
    check.fail("the memory order or scope is not a value of its enum");
  std::vector<Value> operands{pointers, check.fit(value, "value", type.dtype, type.shape),
                              check.fit_mask(mask, type.shape)};
  if (expected != nullptr)
    operands.push_back(check.fit(*expected, "expected value", type.dtype, type.shape));
  return check.tracer().emit(Op::atomic, operands, {type.dtype, type.shape}, check.location(),
                             attribute::Atomic{form});
}

/// Booleans are bytes in memory, of which any but 0 is true.
Value as_numbers(const Checker& check, const Value& pointers) {
  return check.pointer(pointers).dtype == boolean ? pointer_cast(pointers, u8, check.location())
                                                  : pointers;
}

/// One tensor of a list. The list's table holds its size, and then the address and the length of
/// each tensor, as i64.
class ListEntry {
 public:
  ListEntry(const Checker& check, const Ptr& list, const Operand& given) : at_(check.location()) {
    const Value index = check.index(given, "index");
    const Value table = pointer_cast(list, i64, at_);
    exists_ = check(Op::less, {cast(index, u64, at_), cast(load(table, at_), u64, at_)});
    device_assert(exists_,
                  fmt::format("the list '{}' has no tensor at this index",
                              check.tracer().parameter_name(list)),
                  true, at_);
    address_ = check(Op::add, {table, check(Op::add, {check(Op::multiply, {index, 2}), 1})});
    length_ = check(Op::add, {address_, 1});
  }

  // On a GPU, the other threads go on for a while after an assertion has failed.
  Value address() const { return load(address_, exists_, 0, at_); }
  Value length() const { return load(length_, exists_, 0, at_); }

 private:
  Location at_;
  Value exists_;
  Value address_;
  Value length_;
};

}  // namespace

Value load(const Value& pointers, Location at) {
  const Checker check("load", at);
  const ValueType type = check.pointer(pointers);
  return check.emit(Op::load, {pointers}, {type.dtype, type.shape});
}

Value load(const Value& pointers, const Operand& mask, const Operand& other, Cache cache,
           Location at) {
  if (cache == Cache::uncached)
    return load(pointers, mask, other, MemoryOrder::relaxed, MemoryScope::system, at);
  const Checker check("load", at);
  const DType dtype = check.pointer(pointers).dtype;
  check.expect_boolean(mask, "mask");
  const Shape shape = check.common_shape(std::array<Operand, 3>{pointers, mask, other});
  return check.emit(Op::load,
                    {check.broadcast(pointers, shape), check.convert(mask, boolean, shape),
                     check.convert(other, dtype, shape)},
                    {dtype, shape}, attribute::CacheHint{cache});
}

Value load(const Value& pointers, const Operand& mask, const Operand& other, Location at) {
  return load(pointers, mask, other, Cache::normal, at);
}

void store(const Value& pointers, const Operand& value, Location at) {
  trace_store(pointers, value, nullptr, Cache::normal, at);
}

void store(const Value& pointers, const Operand& value, const Operand& mask, Location at) {
  trace_store(pointers, value, &mask, Cache::normal, at);
}

void store(const Value& pointers, const Operand& value, const Operand& mask, Cache cache,
           Location at) {
  if (cache == Cache::uncached)
    return store(pointers, value, mask, MemoryOrder::relaxed, MemoryScope::system, at);
  trace_store(pointers, value, &mask, cache, at);
}

Value load(const Value& pointers, MemoryOrder order, MemoryScope scope, Location at) {
  return load(pointers, true, 0, order, scope, at);
}

Value load(const Value& pointers, const Operand& mask, const Operand& other, MemoryOrder order,
           MemoryScope scope, Location at) {
  const Checker check("load", at);
  if (order != MemoryOrder::relaxed && order != MemoryOrder::acquire)
    check.fail("the memory order must be relaxed or acquire");
  const DType dtype = check.pointer(pointers).dtype;
  const Shape shape = check.common_shape(std::array<Operand, 3>{pointers, mask, other});
  const Value found = trace_atomic(check, {AtomicForm::Kind::load, order, scope},
                                   check.broadcast(as_numbers(check, pointers), shape), 0, mask);
  return check.emit(Op::where,
                    {check.fit_mask(mask, shape), check.convert(found, dtype),
                     check.convert(other, dtype, shape)},
                    {dtype, shape});
}

void store(const Value& pointers, const Operand& value, MemoryOrder order, MemoryScope scope,
           Location at) {
  store(pointers, value, true, order, scope, at);
}

void store(const Value& pointers, const Operand& value, const Operand& mask, MemoryOrder order,
           MemoryScope scope, Location at) {
  const Checker check("store", at);
  if (order != MemoryOrder::relaxed && order != MemoryOrder::release)
    check.fail("the memory order must be relaxed or release");
  trace_atomic(check, {AtomicForm::Kind::store, order, scope}, as_numbers(check, pointers),
               check.convert(value, check.pointer(pointers).dtype), mask);
}

void prefetch(const Value& pointers, const Operand& mask, Location at) {
  const Checker check("prefetch", at);
  check.tracer().emit_effect(
      Op::prefetch, std::array{pointers, check.fit_mask(mask, check.pointer(pointers).shape)}, at);
}

#define KILN_ATOMIC(name, kind)                                                                   \
  Value name(const Value& pointers, const Operand& value, const Operand& mask, MemoryOrder order, \
             MemoryScope scope, Location at) {                                                    \
    return trace_atomic({#name, at}, {AtomicForm::Kind::kind, order, scope}, pointers, value,     \
                        mask);                                                                    \
  }
KILN_ATOMIC(atomic_add, add)
KILN_ATOMIC(atomic_min, min)
KILN_ATOMIC(atomic_max, max)
KILN_ATOMIC(atomic_and, bit_and)
KILN_ATOMIC(atomic_or, bit_or)
KILN_ATOMIC(atomic_xor, bit_xor)
KILN_ATOMIC(atomic_xchg, xchg)
#undef KILN_ATOMIC

Value atomic_cas(const Value& pointers, const Operand& expected, const Operand& value,
                 const Operand& mask, MemoryOrder order, MemoryScope scope, Location at) {
  return trace_atomic({"atomic_cas", at}, {AtomicForm::Kind::cas, order, scope}, pointers, value,
                      mask, &expected);
}

Value PtrList::size(Location at) const { return load(pointer_cast(table_, i64, at), at); }

Ptr PtrList::operator[](const Operand& index) const {
  const Checker check("PtrList", index.location);
  const ListEntry entry(check, table_, index);
  return check.emit(Op::list_item, {table_, entry.address(), entry.length()},
                    check.type_of(table_));
}

Value PtrList::numel(const Operand& index) const {
  return ListEntry({"PtrList::numel", index.location}, table_, index).length();
}

}  // namespace kiln

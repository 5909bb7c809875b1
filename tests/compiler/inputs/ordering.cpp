// The kernels whose PTX ordering.test reads.
#include <kiln/kiln.h>

using namespace kiln;

enum class Epilogue : std::uint8_t { store, release };

KILN_KERNEL(sum_tiles, Ptr x, Ptr y, Index k) {
  Var total = zeros({64, 64}, f32);
  for (const Value start : range(0, k, 64, {.num_stages = 2}))
    total += make_tensor_descriptor(x, {64, k}, {k, 1}, {64, 64}).load({0, start});
  make_tensor_descriptor(y, {64, 64}, {64, 1}, {64, 64}).store({0, 0}, total);
}

KILN_KERNEL(multiply, Ptr a, Ptr c, Ptr flag, Index k, Index tiles, int ROWS, bool TMA, bool WAITS,
            Epilogue EPILOGUE) {
  const auto block = [&](int rows, const Value& start) {
    if (TMA) return make_tensor_descriptor(a, {k, k}, {k, 1}, {rows, 64}).load({0, start});
    return load(a + (expand_dims(arange(0, rows), 1) * k + expand_dims(start + arange(0, 64), 0)));
  };
  for (const Value tile : range(program_id(0), tiles, num_programs(0), {.independent = true})) {
    Var total = zeros({ROWS, 64}, f32);
    for (const Value start : range(0, k, 64)) {
      if (WAITS) while_loop([&] { return load(flag + start, MemoryOrder::acquire) == 0; }, [] {});
      total = dot(block(ROWS, start), trans(block(64, start)), total);
    }
    make_tensor_descriptor(c, {k, 64}, {64, 1}, {ROWS, 64}).store({tile * ROWS, 0}, total);
    if (EPILOGUE == Epilogue::release) store(flag + tile, 1, MemoryOrder::release);
  }
}
const Preset plain(multiply,
                   {{"ROWS", 64}, {"TMA", true}, {"WAITS", false}, {"EPILOGUE", Epilogue::store}});

KILN_KERNEL(pass_on, Ptr flags, Ptr x, Ptr y) {
  const Value lanes = arange(0, 128);
  while_loop([&] { return load(flags, MemoryOrder::acquire) == 0; }, [] {});
  {
    const DisjointLanes disjoint;
    store(y + lanes, load(x + lanes));
  }
  store(flags + 1, 1, MemoryOrder::release, MemoryScope::system);
}

KILN_KERNEL(read_twice, Ptr x) {
  store(x + 1, load(x, true, 0, Cache::uncached) - load(x, true, 0, Cache::uncached), true,
        Cache::uncached);
}

KILN_KERNEL(reverse_own, Ptr x, Ptr y) {
  const Value lanes = arange(0, 128);
  store(x + lanes, lanes);
  const DisjointLanes disjoint;
  store(y + lanes, load(x + (127 - lanes)));
}

KILN_KERNEL(own_ptx, Ptr x, Ptr y) {
  const Value lanes = arange(0, 256);
  const Value v = load(x + lanes);
  const Value first = inline_ptx("ld.global.b16 $0, [$1];", {y}, cast(0 * program_id(0), i16));
  const Value mixed =
      inline_ptx(".reg .b16 t; sub.s16 t, $1, $2; add.s16 $0, t, t;", {v, first}, (v - first) * 2);
  const Value real = cast(mixed, f32);
  store(x + lanes, inline_ptx("tanh.approx.f32 $0, $1;", {real}, tanh(real)));
}

#include "compiler/targets/cuda/hopper/instructions.h"

#include "compiler/targets/cuda/inline_ptx.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::kiln::hopper {
namespace {

/// One that needs the target sm_90a. Clusters and mbarriers do not.
InlinePtx instruction(Emitter& emit) {
  emit.module()->setAttr(kHopperAttr, emit.getUnitAttr());
  return InlinePtx(emit);
}

/// Builds an instruction that reads and writes `registers`. `text` is given their list.
void update(Emitter& emit, MutableArrayRef<Expr> registers,
            function_ref<std::string(InlinePtx&, const std::string&)> text) {
  InlinePtx ptx = instruction(emit);
  const auto names =
      llvm::map_to_vector(registers, [&](Expr old) { return ptx.result(old.getType()); });
  for (const auto [index, old] : llvm::enumerate(registers)) ptx.initialise(index, old);
  const SmallVector<Value> results =
      ptx.emitOrdered(text(ptx, "{" + llvm::join(names, ", ") + "}"));
  for (const auto [old, result] : llvm::zip(registers, results)) old = emit(result);
}

/// Its fields count 16 bytes: the start; from panel to panel, if K is across the lines; and from
/// eight lines to the next eight. The top two bits are the swizzle.
Expr descriptorOf(const Matrix& matrix) {
  const uint64_t width = matrix.layout.panelWidthBytes();
  const uint64_t betweenPanels = matrix.alongK ? 1 : matrix.layout.panelBytes() / 16;
  const uint64_t swizzle = 8 - llvm::Log2_64(width);
  return ((matrix.address >> 4) + (betweenPanels << 16)).resize(64) |
         ((8 * width / 16) << 32 | swizzle << 62);
}

}  // namespace

void fenceShared(Emitter& emit) { instruction(emit).emitOrdered("fence.proxy.async.shared::cta;"); }

void fenceGlobal(Emitter& emit) { instruction(emit).emitOrdered("fence.proxy.async.global;"); }

void fenceRegisters(MutableArrayRef<Expr> registers) {
  update(registers[0].emitter(), registers,
         [](InlinePtx&, const std::string&) { return "wgmma.fence.sync.aligned;"; });
}

void multiply(Type element, const std::optional<Matrix>& a, ArrayRef<Expr> words, const Matrix& b,
              MutableArrayRef<Expr> accumulator) {
  const unsigned bytes = b.layout.elementBytes;
  const std::string operands = tensorCoreName(element);
  update(accumulator[0].emitter(), accumulator, [&](InlinePtx& ptx, const std::string& list) {
    std::string text = ("wgmma.mma_async.sync.aligned.m64n" + Twine(2 * accumulator.size()) + "k" +
                        Twine(kStepBytes / bytes) + (bytes == 1 ? ".s32." : ".f32.") + operands +
                        "." + operands + " " + list + ", ")
                           .str();
    text += a ? ptx.operand(descriptorOf(*a)) : ptx.operands(words);
    // It accumulates; floats are not negated; and 16-bit ones may be transposed.
    text += ", " + ptx.operand(descriptorOf(b)) + (bytes == 1 ? ", 1" : ", 1, 1, 1");
    if (bytes == 2 && a) text += a->alongK ? ", 0" : ", 1";
    if (bytes == 2) text += b.alongK ? ", 0" : ", 1";
    return text + ";";
  });
}

void commitProducts(Emitter& emit) {
  instruction(emit).emitOrdered("wgmma.commit_group.sync.aligned;");
}

void awaitProducts(Emitter& emit, unsigned pending, MutableArrayRef<Expr> accumulator) {
  update(emit, accumulator, [&](InlinePtx&, const std::string&) {
    return "wgmma.wait_group.sync.aligned " + std::to_string(pending) + ";";
  });
}

void initialiseBarrier(Expr address, unsigned arrivals, Value predicate) {
  InlinePtx ptx(address.emitter());
  const std::string guard = ptx.guard(predicate);
  ptx.emitOrdered(guard + "mbarrier.init.shared::cta.b64 [" + ptx.operand(address) + "], " +
                  Twine(arrivals) + ";");
}

void publishBarriers(Emitter& emit) {
  fenceShared(emit);
  instruction(emit).emitOrdered("bar.sync 0;");
}

void arriveAsWarp(Expr address, Expr predicate, Expr threadId) {
  instruction(address.emitter()).emitOrdered("bar.warp.sync 0xffffffff;");
  InlinePtx ptx = instruction(address.emitter());
  const std::string guard = ptx.guard(predicate & equal(threadId & (kWarpSize - 1), 0));
  ptx.emitOrdered(guard + "mbarrier.arrive.shared::cta.b64 _, [" + ptx.operand(address) + "];");
}

void arriveExpecting(Expr address, Expr bytes) {
  InlinePtx ptx(address.emitter());
  const std::string barrier = ptx.operand(address);
  ptx.emitOrdered("mbarrier.arrive.expect_tx.shared::cta.b64 _, [" + barrier + "], " +
                  ptx.operand(bytes) + ";");
}

void awaitPhase(Expr address, Expr parity) {
  InlinePtx ptx(address.emitter());
  const std::string barrier = ptx.operand(address);
  ptx.emitOrdered("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [" +
                  barrier + "], " + ptx.operand(parity) + "; @!done bra again; }");
}

void arriveInCluster(Emitter& emit) {
  InlinePtx(emit).emitOrdered("fence.mbarrier_init.release.cluster;");
  InlinePtx(emit).emitOrdered("barrier.cluster.arrive.relaxed.aligned;");
}

void awaitCluster(Emitter& emit) { InlinePtx(emit).emitOrdered("barrier.cluster.wait.aligned;"); }

void storeInCluster(Expr program, Expr address, Expr bits, Expr barrier) {
  Emitter& emit = address.emitter();
  const auto inProgram = [&](Expr localAddress) {
    InlinePtx ptx(emit);
    std::string text = "mapa.shared::cluster.u32 " + ptx.result(localAddress.getType());
    text += ", " + ptx.operand(localAddress);
    return ptx.emitPure(text + ", " + ptx.operand(program) + ";")[0];
  };
  InlinePtx ptx(emit);
  std::string text = "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b" +
                     std::to_string(bits.width()) + " [" + ptx.operand(inProgram(address));
  text += "], " + ptx.operand(bits);
  ptx.emitOrdered(text + ", [" + ptx.operand(inProgram(barrier)) + "];");
}

void prefetchMap(Expr map, Value predicate) {
  InlinePtx ptx = instruction(map.emitter());
  const std::string guard = ptx.guard(predicate);
  ptx.emitOrdered(guard + "prefetch.tensormap [" + ptx.operand(map) + "];");
}

void copyBox(Expr to, Expr map, ArrayRef<Expr> coordinates, Expr barrier) {
  InlinePtx ptx = instruction(to.emitter());
  std::string text = "cp.async.bulk.tensor." + std::to_string(coordinates.size()) +
                     "d.shared::cluster.global.mbarrier::complete_tx::bytes [" + ptx.operand(to);
  text += "], [" + ptx.operand(map);
  text += ", " + ptx.operands(coordinates);
  ptx.emitOrdered(text + "], [" + ptx.operand(barrier) + "];");
}

Expr elect(Emitter& emit) {
  InlinePtx ptx = instruction(emit);
  return emit(ptx.emitOrdered("elect.sync _|" + ptx.result(emit.getI1Type()) + ", 0xffffffff;")[0]);
}

void setRegisters(Emitter& emit, unsigned count, bool more) {
  instruction(emit).emitOrdered(Twine("setmaxnreg.") + (more ? "inc" : "dec") +
                                ".sync.aligned.u32 " + Twine(count) + ";");
}

}  // namespace mlir::kiln::hopper

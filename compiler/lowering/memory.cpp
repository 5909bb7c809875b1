#include "compiler/lowering/memory.h"

#include "compiler/lowering/shared_matrix.h"

namespace mlir::kiln {

//===--- Elements and words -------------------------------------------------------------------===//

/// Joins integers, lowest address first, into the words of an access of `bytes`.
Words MemoryLowering::concatenate(ArrayRef<Value> pieces, unsigned bytes) {
  const unsigned wordBits = wordsOf(emit_, bytes).first.getWidth();
  Words words;
  unsigned position = 0;
  for (const Value piece : pieces) {
    const Expr wide = emit_(piece).resize(wordBits);
    if (position == 0) {
      words.push_back(wide);
    } else {
      words.back() = emit_(words.back()) | wide << position;
    }
    position = (position + piece.getType().getIntOrFloatBitWidth()) % wordBits;
  }
  return words;
}

/// The same for the rare branch. A pair of halves is one `mov` there, where shifts would be four
/// instructions to assemble.
Words MemoryLowering::joinLanes(ArrayRef<Value> pieces, unsigned bytes) {
  if (bytes < 4 || !pieces[0].getType().isInteger(16)) return concatenate(pieces, bytes);
  Words words;
  for (size_t i = 0; i < pieces.size(); i += 2) {
    Value pair = LLVM::PoisonOp::create(emit_, VectorType::get(2, emit_.getI16Type()));
    for (const int half : {0, 1})
      pair = LLVM::InsertElementOp::create(emit_, pair, pieces[i + half],
                                           emit_.constant(emit_.getI32Type(), half));
    words.push_back(LLVM::BitcastOp::create(emit_, emit_.getI32Type(), pair));
  }
  return words;
}

Words MemoryLowering::pack(Value tile, const VectorPlan& access, unsigned first, unsigned count) {
  if (!tile) return {};
  SmallVector<Value> pieces;
  for (unsigned reg = first; reg < first + count; ++reg) {
    const Expr bits = values_.get(tile, reg).bits();
    pieces.push_back(bits.resize(8 * std::min(access.elementBytes, 4U)));
    if (access.elementBytes == 8) pieces.push_back((bits >> 32).resize(32));
  }
  return concatenate(pieces, count * access.elementBytes);
}

void MemoryLowering::unpack(const StartedLoad& load) {
  const Value result = load.op->getResult(0);
  const Type type = values_.scalarType(result.getType());
  const unsigned bits = 8 * load.access.elementBytes;
  const unsigned wordBits = load.words[0].getType().getIntOrFloatBitWidth();
  for (unsigned reg = 0; reg < load.access.numElements; ++reg) {
    const unsigned index = reg * bits / wordBits;
    const unsigned position = reg * bits % wordBits;
    Expr element = emit_(load.words[index]);
    element = (position == 0 ? element : element >> position).resize(bits);
    if (bits == 64) element = element | emit_(load.words[index + 1]).resize(64) << 32;
    values_.set(result, reg, type.isInteger(1) ? element > 0 : element.bitcast(type));
  }
}

//===--- Loads and stores ---------------------------------------------------------------------===//

void MemoryLowering::startLoad(LoadOp op) {
  StartedLoad load{op, {op, op.getMask(), values_, axes_}, {}};
  VectorAccess& access = load.access;
  const unsigned count = access.isBroadcast ? 1 : access.width;
  const auto [wordType, numWords] = wordsOf(emit_, count * access.elementBytes);
  // Neighbours that would load the same thing load it once.
  const unsigned repeats = values_.repeats(op);

  Words words;
  for (unsigned first = 0; first < access.numElements; first += count) {
    if (first % std::max(repeats, access.width) == 0) {
      const Value source = access.address(first);
      const Value whole = access.isWhole(first, source);
      Words fallback = pack(op.getOther(), access, first, count);
      if (whole && fallback.empty()) fallback.assign(numWords, emit_.constant(wordType, 0));
      const auto cache = cacheOf(op);
      if (access.isShifted) {
        load.blocks.push_back(
            Shifter(thread_, values_, access, cache).load(first, whole, fallback));
        continue;
      }
      words = thread_.load(source, count * access.elementBytes, whole, fallback, cache);
    }
    load.words.append(words);
  }
  if (access.numElements == 1) return unpack(load);
  started_.push_back(std::move(load));
}

bool MemoryLowering::needsFinishedLoads(Operation* op) const {
  if (op->getNumRegions() != 0 || (!isPure(op) && !isa<LoadOp>(op))) return true;
  return llvm::any_of(started_, [&](const StartedLoad& load) {
    return llvm::is_contained(op->getOperands(), load.op->getResult(0));
  });
}

void MemoryLowering::finishLoads() {
  for (StartedLoad& load : started_) {
    for (const Blocks& blocks : load.blocks) load.words.append(blocks.vector());
  }
  // Bad alignment sends every thread down the branch, so it does not take the other loads along.
  for (const bool checksAlignment : {true, false}) {
    SmallVector<StartedLoad*> loads;
    for (StartedLoad& load : started_) {
      if (load.access.partial && load.access.checksAlignment == checksAlignment)
        loads.push_back(&load);
    }
    if (!loads.empty()) reloadPartial(loads);
  }
  for (const StartedLoad& load : started_) {
    emit_.setLoc(load.op->getLoc());
    unpack(load);
  }
  started_.clear();
}

void MemoryLowering::reloadPartial(ArrayRef<StartedLoad*> loads) {
  Value partial;
  SmallVector<Value> loaded;
  for (const StartedLoad* load : loads) {
    partial = either(emit_, partial, load->access.partial);
    loaded.append(load->words);
  }
  const auto reload = [&] {
    const ThreadValues::Scope scope(values_);
    SmallVector<Value> words;
    for (StartedLoad* load : loads) {
      emit_.setLoc(load->op.getLoc());
      const VectorAccess& access = load->access;
      const unsigned count = access.isBroadcast ? 1 : access.width;
      for (unsigned first = 0; first < access.numElements; first += count) {
        SmallVector<Value> pieces;
        for (unsigned reg = first; reg < first + count; ++reg) {
          const Value source = access.address(reg);
          const Value live = access.laneIsLive(reg);
          pieces.append(thread_.load(source, access.elementBytes, live,
                                     pack(load->op.getOther(), access, reg, 1), cacheOf(load->op)));
        }
        words.append(joinLanes(pieces, count * access.elementBytes));
      }
    }
    return words;
  };
  const SmallVector<Value> merged = emit_.choose(partial, reload, [&] { return loaded; });
  const Value* next = merged.begin();
  for (StartedLoad* load : loads) {
    for (Value& word : load->words) word = *next++;
  }
}

void MemoryLowering::lowerStore(StoreOp op) {
  const VectorAccess access(op, op.getMask(), values_, axes_);
  storeRegisters(op, access, 0, access.numElements);
}

void MemoryLowering::lowerStore(StoreOp op, function_ref<void(unsigned, unsigned)> compute) {
  const VectorAccess access(op, op.getMask(), values_, axes_);
  if (access.isShifted) {  // Its shuffles need every thread.
    compute(0, access.numElements);
    emit_.setLoc(op.getLoc());
    return storeRegisters(op, access, 0, access.numElements);
  }
  // Smaller groups would leave a thread too few independent instructions.
  const unsigned group = std::min(std::max(access.width, 8U), access.numElements);
  for (unsigned begin = 0; begin < access.numElements; begin += group) {
    Value anyIsLive;
    for (unsigned first = begin; first < begin + group; first += access.width)
      anyIsLive = either(emit_, anyIsLive, access.anyIsLive(first));
    emit_.when(anyIsLive, [&] {
      const ThreadValues::Scope scope(values_);
      compute(begin, begin + group);
      emit_.setLoc(op.getLoc());
      storeRegisters(op, access, begin, begin + group);
    });
  }
}

void MemoryLowering::storeRegisters(StoreOp op, VectorAccess access, unsigned begin, unsigned end) {
  const auto cache = cacheOf(op);
  const Type type = op.getPointers().getType();
  const unsigned redundant =
      isa<RankedTensorType>(type) ? layoutOf(type).redundantThreadBits() : ~0U;
  const Value isOwner = redundant == 0 ? Value() : values_.hasNoneOf(redundant);

  for (unsigned first = begin; first < end; first += access.width) {
    const Value destination = access.address(first);
    const Value predicate = both(emit_, isOwner, access.isWhole(first, destination));
    const Words words = pack(op.getValue(), access, first, access.width);
    if (access.isShifted) {
      Shifter(thread_, values_, access, cache).store(first, predicate, words);
    } else {
      thread_.store(destination, access.vectorBytes(), predicate, words, cache);
    }
  }
  if (!access.partial) return;
  emit_.when(both(emit_, isOwner, access.partial), [&] {
    const ThreadValues::Scope scope(values_);
    for (unsigned reg = begin; reg < end; ++reg) {
      const Value destination = access.address(reg);
      const Value live = access.laneIsLive(reg);
      thread_.store(destination, access.elementBytes, live, pack(op.getValue(), access, reg, 1),
                    cache);
    }
  });
}

bool MemoryLowering::addInVectors(AtomicOp op) {
  const dsl::AtomicForm form = formOf(op);
  const Type element = getElementTypeOrSelf(op.getType());
  VectorAccess access(op, op.getMask(), values_, axes_);
  if (form.kind != dsl::AtomicForm::Kind::add || !op->use_empty() || access.vectorBytes() < 8 ||
      !thread_.canAddVectors(element) || layoutOf(op.getType()).redundantThreadBits() != 0)
    return false;

  SmallVector<Value> areWhole;
  for (unsigned first = 0; first < access.numElements; first += access.width) {
    const Value destination = access.address(first);
    areWhole.push_back(access.isWhole(first, destination));
    thread_.addVector(form, element, destination, areWhole.back(),
                      pack(op.getValue(), access, first, access.width));
  }
  if (!access.partial) return true;
  // Unlike a store, an addition must not be made again for the vectors that were whole.
  emit_.when(access.partial, [&] {
    const ThreadValues::Scope scope(values_);
    for (unsigned reg = 0; reg < access.numElements; ++reg) {
      const Expr bits = values_.get(op.getValue(), reg).bits();
      const Expr isLeft =
          emit_(both(emit_, ~emit_(areWhole[reg / access.width]), access.laneIsLive(reg)));
      thread_.atomic({form, element, false, access.address(reg), bits, bits}, isLeft);
    }
  });
  return true;
}

void MemoryLowering::lowerCopy(CopyAsyncOp op, Communication& program) {
  VectorAccess access(op, op.getMask(), values_, axes_);
  const SharedMatrix slot(program, op.getSlot());
  const FlatLayout layout = flatLayoutOf(op.getPointers().getType(), op);
  const auto byElements = [&] {
    const ThreadValues::Scope scope(values_);
    const auto [wordType, numWords] = wordsOf(emit_, access.elementBytes);
    for (unsigned reg = 0; reg < access.numElements; ++reg) {
      const Value source = access.address(reg);
      if (access.elementBytes >= 4) {
        thread_.copyAsync(slot.offsetOf(layout, reg), source, access.elementBytes,
                          access.laneIsLive(reg));
        continue;
      }
      const Words words =
          thread_.load(source, access.elementBytes, access.laneIsLive(reg),
                       Words(numWords, emit_.constant(wordType, 0)), dsl::Cache::normal);
      program.write(program.at(slot.offsetOf(layout, reg)), values_.threadId().constant(0),
                    llvm::map_to_vector(words, [&](Value word) { return emit_(word); }));
    }
    return SmallVector<Value>();
  };
  const auto byVectors = [&] {
    const ThreadValues::Scope scope(values_);
    for (unsigned first = 0; first < access.numElements; first += access.width) {
      const Value live = access.allAreLive(first);
      thread_.copyAsync(slot.offsetOf(layout, first), access.address(first), access.vectorBytes(),
                        live);
    }
    return SmallVector<Value>();
  };

  program.inThreadsWithout(layout.redundantThreadBits(), [&] {
    const ThreadValues::Scope scope(values_);
    const bool isAlongLines = access.dim + (slot.layout().transposed ? 2 : 1) ==
                              shapeOf(op.getPointers().getType()).size();
    if (access.vectorBytes() < 4 || (access.width > 1 && !isAlongLines)) return void(byElements());
    for (unsigned first = 0; first < access.numElements; first += access.width)
      access.isWhole(first, access.address(first));
    access.partial ? emit_.choose(access.partial, byElements, byVectors) : byVectors();
  });
}

}  // namespace mlir::kiln

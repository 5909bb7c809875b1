// The operations that move elements between threads without combining them.
#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln {

/// Renames registers if that is enough, shuffles if no element leaves its warp, and otherwise goes
/// through shared memory.
Registers convertLayout(Communication& program, const Registers& source, const FlatLayout& from,
                        const FlatLayout& to);

/// Gives each element, from the thread that owns it, to the threads that hold it in `to`. With
/// `indexMask`, they get the element whose index differs in those bits, which are not of registers.
Registers throughSharedMemory(Communication& program, const Registers& source,
                              const FlatLayout& from, const FlatLayout& to, unsigned indexMask = 0);

Registers lowerExchange(Communication& program, ExchangeOp op);
Registers lowerGather(Communication& program, GatherOp op);

}  // namespace mlir::kiln

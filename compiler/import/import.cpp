#include "compiler/import/import.h"

#include "llvm/ADT/StringExtras.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln {
namespace {

Location locationOf(Builder& builder, dsl::Location at) {
  return FileLineColLoc::get(builder.getStringAttr(at.file_name()), at.line(), at.column());
}

Type typeOf(Builder& builder, const dsl::ValueType& type) {
  Type element = elementTypeOf(builder, type.dtype);
  if (type.pointer) element = PointerType::get(builder.getContext(), element);
  if (type.shape.rank() == 0) return element;
  return RankedTensorType::get(ArrayRef(type.shape.begin(), type.shape.end()), element);
}

class Importer {
 public:
  Importer(const dsl::Trace& trace, func::FuncOp function)
      : trace_(trace),
        emit_(function.getLoc(), function.addEntryBlock()),
        values_(trace.types.size()) {
    for (const auto [id, argument] : llvm::zip(trace.body.arguments, function.getArguments())) {
      values_[id] = argument;
    }
  }

  void run() {
    import(trace_.body);
    func::ReturnOp::create(emit_);
  }

 private:
  void import(const dsl::Region& region) {
    for (const dsl::Node& node : region.nodes) {
      emit_.setLoc(locationOf(emit_, node.location));
      SmallVector<Expr> operands;
      for (const dsl::ValueId id : node.operands) operands.push_back(emit_(values_[id]));
      if (node.op == dsl::Op::store) {
        StoreOp::create(emit_, operands[0], operands[1], optional(operands, 2), node.disjoint);
      } else if (node.op == dsl::Op::loop) {
        importLoop(node, operands);
      } else if (node.op == dsl::Op::yield) {
        scf::YieldOp::create(emit_, SmallVector<Value>(operands.begin(), operands.end()));
      } else {
        values_[node.results[0]] = import(node, operands);
      }
    }
  }

  void importLoop(const dsl::Node& node, ArrayRef<Expr> operands) {
    const dsl::Region& body = node.regions[0];
    const SmallVector<Value> results = emit_.repeat(
        operands[0], SmallVector<Value>(operands.drop_front()), [&](ValueRange arguments) {
          for (const auto [id, argument] : llvm::zip(body.arguments, arguments))
            values_[id] = argument;
          import(body);
        });
    for (const auto [id, result] : llvm::zip(node.results, results)) values_[id] = result;
  }

  Value import(const dsl::Node& node, ArrayRef<Expr> operands) {
    using dsl::Op;
    const dsl::ValueType& result = trace_.types[node.results[0]];
    const Type type = typeOf(emit_, result);
    const auto operandDtype = [&] { return trace_.types[node.operands[0]].dtype; };
    switch (node.op) {
      case Op::constant: return constant(type, node.immediate);
      case Op::program_id: return emit_.make<ProgramIdOp>(node.immediate);
      case Op::num_programs: return emit_.make<NumProgramsOp>(node.immediate);
      case Op::arange: return emit_.make<ArangeOp>(type, node.immediate);
      case Op::broadcast: return emit_.make<BroadcastOp>(type, operands[0]);
      case Op::add_pointer: return emit_.make<AddPointerOp>(operands[0], operands[1]);
      case Op::pointer_cast: return emit_.make<PointerCastOp>(type, operands[0]);
      case Op::load:
        return emit_.make<LoadOp>(operands[0], optional(operands, 1), optional(operands, 2),
                                  node.disjoint);
      case Op::sum: return emit_.make<SumOp>(operands[0]);
      case Op::cast: return importCast(operands[0], operandDtype(), result.dtype);
      case Op::bitcast: return operands[0].bitcast(getElementTypeOrSelf(type));
      case Op::where: return select(operands[0], operands[1], operands[2]);
      default: return importElementwise(node, operands, operandDtype());
    }
  }

  Value constant(Type type, int64_t immediate) {
    const APInt bits = APInt(64, immediate).trunc(type.getIntOrFloatBitWidth());
    if (auto real = dyn_cast<FloatType>(type)) {
      return emit_.constant(FloatAttr::get(type, APFloat(real.getFloatSemantics(), bits)));
    }
    return emit_.constant(IntegerAttr::get(type, bits));
  }

  static Value optional(ArrayRef<Expr> operands, size_t index) {
    return index < operands.size() ? Value(operands[index]) : Value();
  }

  const dsl::Trace& trace_;
  Emitter emit_;
  std::vector<Value> values_;
};

}  // namespace

std::string symbolOf(const dsl::Trace& trace) {
  // The prefix keeps a kernel named `exp` apart from libm's function and PTX's reserved words.
  std::string symbol = "kiln_" + trace.name;
  std::ranges::replace_if(symbol, [](char c) { return !llvm::isAlnum(c); }, '_');
  return symbol;
}

Type elementTypeOf(Builder& builder, dsl::DType dtype) {
  using Code = dsl::DType::Code;
  switch (dtype.code()) {
    case Code::boolean: return builder.getI1Type();
    case Code::f8e4m3: return builder.getType<Float8E4M3FNType>();
    case Code::f8e5m2: return builder.getType<Float8E5M2Type>();
    case Code::f16: return builder.getF16Type();
    case Code::bf16: return builder.getBF16Type();
    case Code::f32: return builder.getF32Type();
    case Code::f64: return builder.getF64Type();
    default: return builder.getIntegerType(dtype.bits());
  }
}

OwningOpRef<ModuleOp> importTrace(MLIRContext& context, const dsl::CompileRequest& request) {
  const dsl::Trace& trace = *request.trace;
  OpBuilder builder(&context);
  const Location location = locationOf(builder, trace.location);
  ModuleOp module = ModuleOp::create(location);
  module->setAttr(kTargetAttr, builder.getStringAttr(request.target));
  module->setAttr(kNumWarpsAttr, builder.getI32IntegerAttr(request.num_warps));
  if (trace.max_registers != 0)
    module->setAttr(kMaxRegistersAttr, builder.getI32IntegerAttr(trace.max_registers));

  SmallVector<Type> arguments;
  for (const dsl::ValueId id : trace.body.arguments) {
    arguments.push_back(typeOf(builder, trace.types[id]));
  }
  builder.setInsertionPointToEnd(module.getBody());
  auto function = func::FuncOp::create(builder, location, symbolOf(trace),
                                       builder.getFunctionType(arguments, {}));
  for (const auto [index, argument] : llvm::enumerate(trace.arguments)) {
    if (request.multiples_of_16[argument.position]) {
      function.setArgAttr(index, kDivisibilityAttr, builder.getI32IntegerAttr(16));
    }
  }
  Importer(trace, function).run();
  return module;
}

}  // namespace mlir::kiln

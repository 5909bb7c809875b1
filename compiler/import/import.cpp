#include "compiler/import/import.h"

#include "compiler/import/launch_facts.h"
#include "dsl/trace/attributes.h"
#include "llvm/ADT/StringExtras.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln {
namespace {

namespace attribute = dsl::attribute;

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
  Importer(const dsl::Trace& trace, const LaunchFacts& facts, func::FuncOp function)
      : trace_(trace),
        facts_(facts),
        emit_(function.getLoc(), function.addEntryBlock()),
        values_(trace.types.size()) {
    for (const auto [id, argument] : llvm::zip(trace.body.arguments, function.getArguments()))
      values_[id] = facts.annotate(id, emit_(argument));
    for (const Value argument : function.getArguments().take_back(facts.numHoisted()))
      hoisted_.push_back(emit_(argument));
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
      if (node.op == dsl::Op::yield) return;
      if (node.results.empty() && node.regions.empty()) {
        importEffect(node, operands);
      } else if (!node.regions.empty()) {
        for (const auto [id, result] : llvm::zip(node.results, importNested(node, operands)))
          values_[id] = result;
      } else {
        values_[node.results[0]] = importResult(node, operands);
      }
    }
  }

  Value importResult(const dsl::Node& node, SmallVectorImpl<Expr>& operands) {
    using dsl::Op;
    const dsl::ValueId id = node.results[0];
    if (llvm::is_contained({Op::broadcast, Op::reshape, Op::permute}, node.op))
      return import(node, operands);
    const Type type = typeOf(emit_, trace_.types[id]);
    const std::optional<Expr> given = facts_.given(node, type, operands, hoisted_);
    if (given) return facts_.annotate(id, *given);
    operands.append(facts_.multiplier(node, type, hoisted_));
    return facts_.annotate(id, emit_(import(node, operands)));
  }

  /// Gives what the region yields. Its last arguments are `arguments`.
  SmallVector<Value> import(const dsl::Region& region, ValueRange arguments) {
    for (const auto [id, argument] :
         llvm::zip(ArrayRef(region.arguments).take_back(arguments.size()), arguments))
      values_[id] = argument;
    import(region);
    return llvm::map_to_vector(region.nodes.back().operands,
                               [&](dsl::ValueId id) { return values_[id]; });
  }

  SmallVector<Value> importNested(const dsl::Node& node, ArrayRef<Expr> operands) {
    const dsl::Region& body = node.regions[0];
    const SmallVector<Value> all(operands);
    const SmallVector<Value> carried(operands.drop_front());
    switch (node.op) {
      case dsl::Op::loop:
        return emit_.repeat(operands[0], carried, [&](ValueRange arguments) {
          Operation* loop = emit_.getBlock()->getParentOp();
          if (const int stages = attribute::get<attribute::NumStages>(node))
            loop->setAttr(kNumStagesAttr, emit_.getI32IntegerAttr(stages));
          if (node.disjoint) loop->setAttr(kIndependentAttr, emit_.getUnitAttr());
          scf::YieldOp::create(emit_, import(body, arguments));
        });
      case dsl::Op::while_loop:
        return emit_.repeatWhile(all, [&](ValueRange arguments) {
          SmallVector<Value> next = import(body, arguments);
          std::rotate(next.begin(), next.end() - 1, next.end());
          scf::YieldOp::create(emit_, next);
        });
      case dsl::Op::branch:
        return emit_.choose(
            operands[0], [&] { return import(body, carried); },
            [&] { return llvm::to_vector(ValueRange(carried)); });
      default: break;
    }
    const auto typesOf = [&](ArrayRef<dsl::ValueId> ids) {
      return llvm::map_to_vector(ids,
                                 [&](dsl::ValueId id) { return typeOf(emit_, trace_.types[id]); });
    };
    auto reduce =
        ReduceOp::create(emit_, typesOf(node.results), all, attribute::get<attribute::Axis>(node));
    const OpBuilder::InsertionGuard guard(emit_);
    Block* combiner =
        emit_.createBlock(&reduce.getCombiner(), {}, typesOf(body.arguments),
                          SmallVector<Location>(body.arguments.size(), emit_.getLoc()));
    YieldOp::create(emit_, import(body, combiner->getArguments()));
    return reduce.getResults();
  }

  void importEffect(const dsl::Node& node, ArrayRef<Expr> operands) {
    if (node.op == dsl::Op::store) {
      StoreOp::create(emit_, operands[0], operands[1], optional(operands, 2), node.disjoint,
                      static_cast<CacheHint>(attribute::get<attribute::CacheHint>(node)));
    } else if (node.op == dsl::Op::assertion) {
      AssertOp::create(emit_, operands[0], node.text);
    } else if (node.op == dsl::Op::prefetch) {
      PrefetchOp::create(emit_, operands[0], operands[1]);
    } else if (node.op == dsl::Op::print) {
      importPrint(node, operands);
    } else if (shapeOf(operands[0].getType()).empty()) {
      AssumeOp::create(emit_, operands[0]);
    }
  }

  void importPrint(const dsl::Node& node, ArrayRef<Expr> operands) {
    std::string format;
    for (const char c : node.text) format.append(c == '%' ? 2 : 1, c);
    SmallVector<Value> values;
    for (const auto [id, operand] : llvm::zip(node.operands, operands)) {
      const dsl::DType dtype = trace_.types[id].dtype;
      format += dtype == dsl::f32   ? " %.9g"
                : dtype == dsl::f64 ? " %.17g"
                : dtype == dsl::u64 ? " %llu"
                                    : " %lld";
      values.push_back(dtype == dsl::f32 ? importCast(operand, dtype, dsl::f64) : operand);
    }
    PrintOp::create(emit_, values, format);
  }

  Value import(const dsl::Node& node, ArrayRef<Expr> operands) {
    using dsl::Op;
    const dsl::ValueType& result = trace_.types[node.results[0]];
    const Type type = typeOf(emit_, result);
    const auto operandDtype = [&] { return trace_.types[node.operands[0]].dtype; };
    switch (node.op) {
      case Op::constant: return constant(type, attribute::get<attribute::Bits>(node));
      case Op::program_id: return emit_.make<ProgramIdOp>(attribute::get<attribute::Axis>(node));
      case Op::num_programs:
        return emit_.make<NumProgramsOp>(attribute::get<attribute::Axis>(node));
      case Op::arange: return emit_.make<ArangeOp>(type, attribute::get<attribute::Start>(node));
      case Op::broadcast: return emit_.make<BroadcastOp>(type, operands[0]);
      case Op::add_pointer: return emit_.make<AddPointerOp>(operands[0], operands[1]);
      case Op::pointer_cast: return emit_.make<PointerCastOp>(type, operands[0]);
      case Op::load:
        return emit_.make<LoadOp>(
            operands[0], optional(operands, 1), optional(operands, 2), node.disjoint,
            static_cast<CacheHint>(attribute::get<attribute::CacheHint>(node)));
      case Op::atomic: {
        const dsl::AtomicForm form = attribute::get<attribute::Atomic>(node);
        return emit_.make<AtomicOp>(
            type, operands[0], operands[1], operands[2], operands[operands.size() > 3 ? 3 : 1],
            static_cast<AtomicKind>(form.kind), static_cast<AtomicOrder>(form.order),
            static_cast<AtomicScope>(form.scope), result.dtype.is_unsigned_integer());
      }
      case Op::list_item: return emit_.make<ListItemOp>(type, operands[0], operands[1]);
      case Op::block: {
        const SmallVector<Value> all(operands.drop_front(2));
        const ValueRange terms = all;
        const size_t rank = terms.size() / 3;
        return emit_.make<BlockOp>(operands[0], operands[1], terms.take_front(rank),
                                   terms.slice(rank, rank), terms.take_back(rank));
      }
      case Op::dot:
        return emit_.make<DotOp>(
            type, operands[0], operands[1], operands[2],
            attribute::get<attribute::DotPrecision>(node) == dsl::Precision::tf32, DotUnitAttr(),
            LayoutAttr(), /*inFlight=*/false);
      case Op::reshape: return emit_.make<ReshapeOp>(type, operands[0]);
      case Op::permute: {
        SmallVector<int64_t> dims;
        for (int dim = 0; dim < result.shape.rank(); ++dim)
          dims.push_back(permuted_dimension(node, dim));
        return emit_.make<PermuteOp>(type, operands[0], dims);
      }
      case Op::exchange:
        return emit_.make<ExchangeOp>(type, operands[0],
                                      attribute::get<attribute::ExchangeMask>(node));
      case Op::gather:
        return emit_.make<GatherOp>(type, operands[0], operands[1],
                                    attribute::get<attribute::Axis>(node));
      case Op::histogram: return emit_.make<HistogramOp>(type, operands[0], operands[1]);
      case Op::cluster_gather: return emit_.make<ClusterGatherOp>(type, operands[0]);
      case Op::multiple_of:
        return emit_.make<MultipleOfOp>(type, operands[0],
                                        attribute::get<attribute::Divisor>(node));
      case Op::lookup: return emit_.make<LookupOp>(type, operands[0], node.text);
      case Op::inline_ptx:
        return emit_.make<InlinePtxOp>(type, operands[0], SmallVector<Value>(operands.drop_front()),
                                       node.text);
      case Op::cast: return importCast(operands[0], operandDtype(), result.dtype);
      case Op::bitcast: return operands[0].bitcast(getElementTypeOrSelf(type));
      case Op::where: return select(operands[0], operands[1], operands[2]);
      default: return importElementwise(node, operands, operandDtype());
    }
  }

  Value constant(Type type, int64_t pattern) {
    const APInt bits = APInt(64, pattern).trunc(type.getIntOrFloatBitWidth());
    if (auto real = dyn_cast<FloatType>(type)) {
      return emit_.constant(FloatAttr::get(type, APFloat(real.getFloatSemantics(), bits)));
    }
    return emit_.constant(IntegerAttr::get(type, bits));
  }

  static Value optional(ArrayRef<Expr> operands, size_t index) {
    return index < operands.size() ? Value(operands[index]) : Value();
  }

  const dsl::Trace& trace_;
  const LaunchFacts& facts_;
  Emitter emit_;
  SmallVector<Expr> hoisted_;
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
  if (trace.orders_reductions) module->setAttr(kOrdersReductionsAttr, builder.getUnitAttr());
  if (trace.shifts_vectors) module->setAttr(kShiftsVectorsAttr, builder.getUnitAttr());

  SmallVector<Type> arguments;
  for (const dsl::ValueId id : trace.body.arguments) {
    arguments.push_back(typeOf(builder, trace.types[id]));
  }
  const LaunchFacts facts(trace, request.assumptions);
  arguments.append(facts.numHoisted(), builder.getI64Type());
  builder.setInsertionPointToEnd(module.getBody());
  auto function = func::FuncOp::create(builder, location, symbolOf(trace),
                                       builder.getFunctionType(arguments, {}));
  Importer(trace, facts, function).run();
  return module;
}

}  // namespace mlir::kiln

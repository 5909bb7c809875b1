#ifndef KILN_TD
#define KILN_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/TensorEncoding.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kiln_Dialect : Dialect {
  let name = "kiln";
  let cppNamespace = "::mlir::kiln";
  let summary = "What a block kernel needs beside arith, math and scf";
  let description = [{
    A kernel is a `func.func` that describes one program. A tile is a ranked tensor, and its
    encoding, once assigned, says which of the program's threads holds which element.

    The module carries `kiln.target`, `kiln.num_warps` and perhaps `kiln.max_registers`. An argument
    may carry `kiln.divisibility`: a power of two that divides the integer, or the address. A loop may
    carry `kiln.num_stages` and `kiln.independent`. An argument or an integer operation may carry
    `kiln.narrow`: its value fits in an i32, and is not negative if the attribute is true. A float
    operation may carry `kiln.exact`, which forbids its fast approximation.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

//===--- Types and attributes -----------------------------------------------------------------===//

include "dialect/enums.td"

def Kiln_PointerType : TypeDef<Kiln_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "pointer to an element in device memory";
  let parameters = (ins "Type":$pointee);
  let assemblyFormat = "`<` $pointee `>`";
}

def Kiln_LayoutAttr
    : AttrDef<Kiln_Dialect, "Layout", [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "layout";
  let summary = "A linear layout as a tile's encoding";
  let parameters = (ins "LinearLayout":$layout);
  let hasCustomAssemblyFormat = 1;
}

class ScalarOrTile<Type element> : AnyTypeOf<[element, StaticShapeTensorOf<[element]>]>;

def Kiln_Number : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def Kiln_Numbers : ScalarOrTile<Kiln_Number>;
def Kiln_Integers : ScalarOrTile<AnySignlessInteger>;
def Kiln_Pointers : ScalarOrTile<Kiln_PointerType>;
def Kiln_Mask : ScalarOrTile<I1>;

class Follows<string from, string to, string transform>
    : OptionalTypesMatchWith<to # " matches " # from, from, to, transform>;

//===--- Operations ---------------------------------------------------------------------------===//

class Kiln_Op<string mnemonic, list<Trait> traits = []> : Op<Kiln_Dialect, mnemonic, traits>;

class Kiln_GridOp<string mnemonic> : Kiln_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<2>]>:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Kiln_ProgramIdOp : Kiln_GridOp<"program_id"> {
  let summary = "The program's position along an axis of the grid; below 2^31";
}

def Kiln_NumProgramsOp : Kiln_GridOp<"num_programs"> {
  let summary = "The grid's size along an axis; below 2^31";
}

def Kiln_ArangeOp : Kiln_Op<"arange", [Pure]> {
  let summary = "Consecutive integers from `start`";
  let arguments = (ins I64Attr:$start);
  let results = (outs 1DTensorOf<[I64]>:$result);
  let assemblyFormat = "$start attr-dict `:` type($result)";
}

def Kiln_BroadcastOp : Kiln_Op<"broadcast", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Repeats a scalar, or a tile along its dimensions of extent 1";
  let arguments = (ins AnyType:$source);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` type($result)";
  let hasVerifier = 1;
}

class Kiln_MoveOp<string mnemonic, list<Trait> traits = []>
    : Kiln_Op<mnemonic, [Pure, AllElementTypesMatch<["source", "result"]>] # traits> {
  dag source = (ins AnyStaticShapeTensor:$source);
  let arguments = source;
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` qualified(type($result))";
}

def Kiln_ReshapeOp : Kiln_MoveOp<"reshape"> {
  let summary = "The same elements in row-major order; one element may become a scalar";
  let results = (outs AnyType:$result);
  let hasVerifier = 1;
}

def Kiln_PermuteOp : Kiln_MoveOp<"permute"> {
  let summary = "Dimension i of the result is dimension dims[i] of the source";
  let arguments = !con(source, (ins DenseI64ArrayAttr:$dims));
  let hasVerifier = 1;
}

def Kiln_ConvertLayoutOp : Kiln_MoveOp<"convert_layout", [AllShapesMatch<["source", "result"]>]> {
  let summary = "The same tile, held by other threads";
}

def Kiln_ExchangeOp : Kiln_MoveOp<"exchange", [AllTypesMatch<["source", "result"]>]> {
  let summary = "The element with the row-major index i is the source's with i ^ mask";
  let arguments = !con(source, (ins I32Attr:$mask));
  let hasVerifier = 1;
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Kiln_GatherOp : Kiln_MoveOp<"gather", [
    TypesMatchWith<"indices match result", "result", "indices", "integersLike($_self, 32)">]> {
  let summary = "Takes each element's coordinate along `axis` from `indices`, modulo the extent";
  let arguments = !con(source, (ins StaticShapeTensorOf<[I32]>:$indices, I32Attr:$axis));
  let hasVerifier = 1;
  let assemblyFormat = "$source `[` $indices `]` attr-dict `:` type($source) `->` type($result)";
}

def Kiln_ListItemOp : Kiln_Op<"list_item", [Pure, AllTypesMatch<["list", "result"]>]> {
  let summary = "An address from a list's table, which is aligned as well as the table is";
  let arguments = (ins Kiln_PointerType:$list, I64:$address);
  let results = (outs Kiln_PointerType:$result);
  let assemblyFormat = "$list `,` $address attr-dict `:` qualified(type($list))";
}

def Kiln_MultipleOfOp : Kiln_Op<"multiple_of", [Pure, Elementwise, SameOperandsAndResultType]> {
  let summary = "Its operand, of which each integer or address is a multiple of `divisor`";
  let arguments = (ins AnyType:$source, ConfinedAttr<I64Attr, [IntPositive]>:$divisor);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source `,` $divisor attr-dict `:` qualified(type($source))";
}

def Kiln_AddPointerOp : Kiln_Op<"add_pointer", [
    Pure, Elementwise, AllTypesMatch<["pointers", "result"]>,
    TypesMatchWith<"offsets are i64", "pointers", "offsets", "integersLike($_self, 64)">]> {
  let summary = "Moves pointers by a number of elements";
  let arguments = (ins Kiln_Pointers:$pointers, ScalarOrTile<I64>:$offsets);
  let results = (outs Kiln_Pointers:$result);
  let assemblyFormat = "$pointers `,` $offsets attr-dict `:` qualified(type($pointers))";
}

class Kiln_CastOp<string mnemonic, Type from, Type to> : Kiln_Op<mnemonic, [Pure, Elementwise]> {
  dag source = (ins from:$source);
  let arguments = source;
  let results = (outs to:$result);
  let assemblyFormat =
      "$source attr-dict `:` qualified(type($source)) `to` qualified(type($result))";
}

def Kiln_PointerCastOp : Kiln_CastOp<"pointer_cast", Kiln_Pointers, Kiln_Pointers> {
  let summary = "The same addresses, pointing to another type";
}

def Kiln_NarrowOp : Kiln_CastOp<"narrow", ScalarOrTile<F32>,
                                ScalarOrTile<AnyTypeOf<[F16, BF16, F8E4M3FN, F8E5M2]>>> {
  let summary = "Rounds f32 to a narrower float, to nearest even";
  let description = [{
    NaN stays NaN. What is too large becomes infinity in a 16-bit type and the largest finite value
    in an 8-bit one. Unlike `arith.truncf`, it never cancels against an `arith.extf`.
  }];
}

def Kiln_ToIntegerOp : Kiln_CastOp<"to_integer", ScalarOrTile<AnyTypeOf<[F32, F64]>>,
                                   ScalarOrTile<AnySignlessInteger>> {
  let summary = "Rounds toward zero and saturates; NaN gives 0";
  let arguments = !con(source, (ins UnitAttr:$isUnsigned));
}

def Kiln_DivideOp : Kiln_Op<"divide", [
    Pure, Elementwise, SameVariadicOperandSize, AllTypesMatch<["dividend", "divisor", "result"]>,
    Follows<"result", "factor", "integersLike($_self, 64)">,
    Follows<"result", "shift", "integersLike($_self, 64)">]> {
  let summary = "The quotient or the remainder of integers, for any divisor";
  let description = [{
    x / 0 is 0 and x % 0 is x. The lowest value divided by -1 wraps. `factor` and `shift` are the
    `Multiplier` of the divisor's magnitude, if the launch computes it.
  }];
  let arguments = (ins Kiln_Integers:$dividend, Kiln_Integers:$divisor,
                       Optional<Kiln_Integers>:$factor, Optional<Kiln_Integers>:$shift,
                       UnitAttr:$isUnsigned, UnitAttr:$isRemainder);
  let results = (outs Kiln_Integers:$result);
  let assemblyFormat = "$dividend `,` $divisor (`by` $factor^ `,` $shift)? attr-dict `:` type($result)";
}

def Kiln_SigmoidOp : Kiln_Op<"sigmoid", [Pure, Elementwise, SameOperandsAndResultType]> {
  let summary = "1 / (1 + exp(-x)), with subnormal results kept";
  let arguments = (ins ScalarOrTile<AnyTypeOf<[F32, F64]>>:$source, UnitAttr:$fast);
  let results = (outs ScalarOrTile<AnyTypeOf<[F32, F64]>>:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

def Kiln_LibraryCallOp : Kiln_Op<"library_call", [Pure, Elementwise, SameOperandsAndResultType]> {
  let summary = "A function of the target's maths library that the `math` dialect lacks";
  let arguments = (ins StrAttr:$function, Variadic<ScalarOrTile<AnyTypeOf<[F32, F64]>>>:$inputs);
  let results = (outs ScalarOrTile<AnyTypeOf<[F32, F64]>>:$result);
  let assemblyFormat = "$function `(` $inputs `)` attr-dict `:` type($result)";
}

def Kiln_LookupOp : Kiln_CastOp<"lookup", ScalarOrTile<I64>, Kiln_Numbers> {
  let summary = "Reads an entry of a table, which is given as bytes and has every index";
  let arguments = !con(source, (ins StrAttr:$table));
}

def Kiln_InlinePtxOp : Kiln_Op<"inline_ptx", [Pure, Elementwise, AllTypesMatch<["equivalent", "result"]>]> {
  let summary = "PTX on each element of the inputs; other targets give `equivalent`";
  let arguments = (ins Kiln_Numbers:$equivalent, Variadic<AnyType>:$inputs, StrAttr:$text);
  let results = (outs Kiln_Numbers:$result);
  let assemblyFormat = "$text operands attr-dict `:` functional-type(operands, results)";
}

def Kiln_ReduceOp : Kiln_Op<"reduce", [Pure, SameOperandsShape, SingleBlock]> {
  let summary = "Combines the elements along an axis, in an order that the layout decides";
  let description = [{
    The region takes an element of each source, then those at an index that has one more bit set,
    and yields their combination. Every thread that holds a result gets the same bits. In a module
    with `kiln.orders_reductions`, the bits of the index are taken from the lowest to the highest.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$sources, I32Attr:$axis);
  let results = (outs Variadic<Kiln_Numbers>:$combined);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$sources attr-dict `:` functional-type($sources, $combined) $combiner";
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Kiln_YieldOp : Kiln_Op<"yield", [Pure, Terminator, HasParent<"ReduceOp">]> {
  let summary = "Ends a combiner";
  let arguments = (ins Variadic<Kiln_Number>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Kiln_HistogramOp : Kiln_Op<"histogram", [
    Pure, TypesMatchWith<"mask matches bins", "bins", "mask", "integersLike($_self, 1)">]> {
  let summary = "Counts the lanes whose mask is true by their bin, which is within the result";
  let arguments = (ins 1DTensorOf<[I32]>:$bins, 1DTensorOf<[I1]>:$mask);
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "$bins `,` $mask attr-dict `:` type($bins) `->` type($result)";
}

def Kiln_ClusterGatherOp : Kiln_Op<"cluster_gather", [AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Column i of the result is the source of the cluster's program i";
  let arguments = (ins 1DTensorOf<[Kiln_Number]>:$source);
  let results = (outs 2DTensorOf<[Kiln_Number]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Kiln_LoadOp : Kiln_Op<"load", [
    MemoryEffects<[MemRead]>, SameVariadicOperandSize,
    TypesMatchWith<"result matches pointers", "pointers", "result", "pointeesOf($_self)">,
    Follows<"pointers", "mask", "integersLike($_self, 1)">,
    Follows<"pointers", "other", "pointeesOf($_self)">]> {
  let summary = "Reads memory; a lane whose mask is false touches none and gives `other`";
  let arguments = (ins Kiln_Pointers:$pointers, Optional<Kiln_Mask>:$mask,
                       Optional<Kiln_Numbers>:$other, UnitAttr:$disjoint,
                       DefaultValuedAttr<Kiln_CacheHintAttr, "CacheHint::normal">:$cache);
  let results = (outs Kiln_Numbers:$result);
  let assemblyFormat =
      "$pointers (`,` $mask^ `,` $other)? attr-dict `:` qualified(type($pointers))";
}

def Kiln_StoreOp : Kiln_Op<"store", [
    MemoryEffects<[MemWrite]>,
    TypesMatchWith<"value matches pointers", "pointers", "value", "pointeesOf($_self)">,
    Follows<"pointers", "mask", "integersLike($_self, 1)">]> {
  let summary = "Writes memory; a lane whose mask is false touches none";
  let description = [{
    If several lanes have one address, one of their values is written.

    What a lane of a `disjoint` store writes is used only by that lane of `disjoint` accesses.
  }];
  let arguments = (ins Kiln_Pointers:$pointers, Kiln_Numbers:$value, Optional<Kiln_Mask>:$mask,
                       UnitAttr:$disjoint,
                       DefaultValuedAttr<Kiln_CacheHintAttr, "CacheHint::normal">:$cache);
  let assemblyFormat = "$pointers `,` $value (`,` $mask^)? attr-dict `:` qualified(type($pointers))";
}

def Kiln_AtomicOp : Kiln_Op<"atomic", [
    MemoryEffects<[MemRead, MemWrite]>,
    TypesMatchWith<"result matches pointers", "pointers", "result", "pointeesOf($_self)">,
    TypesMatchWith<"expected matches pointers", "pointers", "expected", "pointeesOf($_self)">,
    TypesMatchWith<"value matches pointers", "pointers", "value", "pointeesOf($_self)">,
    TypesMatchWith<"mask matches pointers", "pointers", "mask", "integersLike($_self, 1)">]> {
  let summary = "Changes memory and gives what was there; a lane whose mask is false gives 0";
  let arguments = (ins Kiln_Pointers:$pointers, Kiln_Numbers:$value, Kiln_Mask:$mask,
                       Kiln_Numbers:$expected, Kiln_AtomicKindAttr:$kind,
                       Kiln_AtomicOrderAttr:$order, Kiln_AtomicScopeAttr:$scope, UnitAttr:$isUnsigned);
  let results = (outs Kiln_Numbers:$result);
  let assemblyFormat =
      "$pointers `,` $value `,` $mask `,` $expected attr-dict `:` qualified(type($pointers))";
}

def Kiln_PrefetchOp : Kiln_Op<"prefetch", [
    TypesMatchWith<"mask matches pointers", "pointers", "mask", "integersLike($_self, 1)">]> {
  let summary = "A hint that the memory will soon be read";
  let arguments = (ins Kiln_Pointers:$pointers, Kiln_Mask:$mask);
  let assemblyFormat = "$pointers `,` $mask attr-dict `:` qualified(type($pointers))";
}

def Kiln_PrintOp : Kiln_Op<"print"> {
  let summary = "Writes a line for each element; `format` is printf's, for the values";
  let arguments = (ins Variadic<ScalarOrTile<AnyTypeOf<[I64, F64]>>>:$values, StrAttr:$format);
  let assemblyFormat = "$format ($values^ `:` type($values))? attr-dict";
}

def Kiln_AssertOp : Kiln_Op<"assert"> {
  let summary = "Ends the launch with a message if any element is false";
  let arguments = (ins Kiln_Mask:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

def Kiln_AssumeOp : Kiln_Op<"assume"> {
  let summary = "Promises that a scalar is true";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def Kiln_BarrierOp : Kiln_Op<"barrier"> {
  let summary = "Orders the memory accesses of all of the program's threads";
  let assemblyFormat = "attr-dict";
}

include "dialect/matrix_ops.td"

#endif

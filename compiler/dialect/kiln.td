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
    may carry `kiln.divisibility`: a power of two that divides the integer, or the address.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

//===--- Types and attributes -----------------------------------------------------------------===//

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
  let summary = "Repeats a scalar, or a tile of one element";
  let arguments = (ins AnyType:$source);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` type($result)";
  let hasVerifier = 1;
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

def Kiln_SigmoidOp : Kiln_Op<"sigmoid", [Pure, Elementwise, SameOperandsAndResultType]> {
  let summary = "1 / (1 + exp(-x)), with subnormal results kept";
  let arguments = (ins ScalarOrTile<AnyTypeOf<[F32, F64]>>:$source, UnitAttr:$fast);
  let results = (outs ScalarOrTile<AnyTypeOf<[F32, F64]>>:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

def Kiln_SumOp : Kiln_Op<"sum", [
    Pure, TypesMatchWith<"result is an element", "source", "result", "getElementTypeOrSelf($_self)">]> {
  let summary = "Adds up a tile, in an order that its layout decides";
  let arguments = (ins 1DTensorOf<[F32, F64, I64]>:$source);
  let results = (outs AnyTypeOf<[F32, F64, I64]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Kiln_LoadOp : Kiln_Op<"load", [
    MemoryEffects<[MemRead]>, SameVariadicOperandSize,
    TypesMatchWith<"result matches pointers", "pointers", "result", "pointeesOf($_self)">,
    Follows<"pointers", "mask", "integersLike($_self, 1)">,
    Follows<"pointers", "other", "pointeesOf($_self)">]> {
  let summary = "Reads memory; a lane whose mask is false touches none and gives `other`";
  let arguments = (ins Kiln_Pointers:$pointers, Optional<Kiln_Mask>:$mask,
                       Optional<Kiln_Numbers>:$other, UnitAttr:$disjoint);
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
                       UnitAttr:$disjoint);
  let assemblyFormat = "$pointers `,` $value (`,` $mask^)? attr-dict `:` qualified(type($pointers))";
}

def Kiln_BarrierOp : Kiln_Op<"barrier"> {
  let summary = "Orders the memory accesses of all of the program's threads";
  let assemblyFormat = "attr-dict";
}

#endif

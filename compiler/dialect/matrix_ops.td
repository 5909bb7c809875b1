// `dot`, and the operations that bring its operands into shared memory. Included by kiln.td.

def Kiln_SharedType : TypeDef<Kiln_Dialect, "Shared"> {
  let mnemonic = "shared";
  let summary = "matrix in shared memory, as a SharedLayout places it";
  let parameters = (ins "unsigned":$rows, "unsigned":$columns, "Type":$elementType,
                        "bool":$transposed);
  let assemblyFormat = "`<` $rows `,` $columns `,` $elementType `,` $transposed `>`";
}

def Kiln_Matrix : AnyTypeOf<[2DTensorOf<[Kiln_Number]>, Kiln_SharedType]>;

def Kiln_DotOp : Kiln_Op<"dot", [Pure, AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "accumulator + a · b";
  let description = [{
    Once planned it has a `unit`, and the `layout` in which that unit gives the
    result. One that is `inFlight` may still run, and read its operands, until the next `dot` or
    `await_dot` has ended.
  }];
  let arguments = (ins Kiln_Matrix:$a, Kiln_Matrix:$b, 2DTensorOf<[Kiln_Number]>:$accumulator,
                       UnitAttr:$tf32, OptionalAttr<Kiln_DotUnitAttr>:$unit,
                       OptionalAttr<Kiln_LayoutAttr>:$layout, UnitAttr:$inFlight);
  let results = (outs 2DTensorOf<[Kiln_Number]>:$result);
  let assemblyFormat = [{
    operands attr-dict `:` qualified(type($a)) `,` qualified(type($b)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Kiln_AwaitDotOp : Kiln_Op<"await_dot", [AllTypesMatch<["source", "result"]>]> {
  let summary = "The result of a dot that was in flight";
  let arguments = (ins AnyStaticShapeTensor:$source);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Kiln_BlockOp : Kiln_Op<"block", [
    Pure, SameVariadicOperandSize, AllTypesMatch<["pointers", "result"]>]> {
  let summary = "Its pointers, which are a block of a tensor; a load masks just what is outside it";
  let arguments = (ins Kiln_Pointers:$pointers, Kiln_PointerType:$base, Variadic<I64>:$extents,
                       Variadic<I64>:$strides, Variadic<I64>:$offsets);
  let results = (outs Kiln_Pointers:$result);
  let assemblyFormat = [{
    $pointers `of` $base `[` $extents `]` `by` `[` $strides `]` `at` `[` $offsets `]` attr-dict
    `:` type($pointers) `,` qualified(type($base))
  }];
}

//===--- Shared memory ------------------------------------------------------------------------===//

// These see a tile as a matrix whose columns are its last dimension.

class Kiln_TypedOp<string mnemonic, list<Trait> traits = []> : Kiln_Op<mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Kiln_ShareOp : Kiln_TypedOp<"share"> {
  let summary = "Writes a tile to shared memory, where all threads can then read it";
  let arguments = (ins AnyStaticShapeTensor:$source);
  let results = (outs Kiln_SharedType:$result);
}

def Kiln_ReadSharedOp : Kiln_TypedOp<"read_shared"> {
  let summary = "The inverse of `share`";
  let arguments = (ins Kiln_SharedType:$source);
  let results = (outs AnyStaticShapeTensor:$result);
}

def Kiln_TransposeSharedOp : Kiln_TypedOp<"transpose_shared", [Pure]> {
  let summary = "The same bytes, as the transposed matrix";
  let arguments = (ins Kiln_SharedType:$source);
  let results = (outs Kiln_SharedType:$result);
}

def Kiln_RingOp : Kiln_Op<"ring"> {
  let summary = "Room for `count` matrices";
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$count);
  let results = (outs Kiln_SharedType:$result);
  let assemblyFormat = "$count attr-dict `:` qualified(type($result))";
}

def Kiln_SlotOp : Kiln_Op<"slot", [Pure, AllTypesMatch<["ring", "result"]>]> {
  let summary = "One matrix of a ring";
  let arguments = (ins Kiln_SharedType:$ring, I32:$index);
  let results = (outs Kiln_SharedType:$result);
  let assemblyFormat = "$ring `[` $index `]` attr-dict `:` qualified(type($ring))";
}

//===--- Copies that each thread starts (cp.async) --------------------------------------------===//

def Kiln_CopyAsyncOp : Kiln_TypedOp<"copy_async"> {
  let summary = "Starts a load into shared memory; a lane whose mask is false gives 0";
  let arguments = (ins Kiln_Pointers:$pointers, Kiln_SharedType:$slot, Optional<Kiln_Mask>:$mask);
}

def Kiln_CommitCopiesOp : Kiln_Op<"commit_copies"> {
  let summary = "Makes a group of the copies since the last one";
  let assemblyFormat = "attr-dict";
}

def Kiln_AwaitCopiesOp : Kiln_Op<"await_copies"> {
  let summary = "Waits for all but the last `pending` groups, of all threads";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "$pending attr-dict";
}

//===--- Copies by TMA ------------------------------------------------------------------------===//

def Kiln_TensorMapOp : Kiln_Op<"tensor_map", [SameVariadicOperandSize]> {
  let summary = "A tensor that the launch describes; its dimensions start at the contiguous one";
  let arguments = (ins Kiln_PointerType:$base, Variadic<I64>:$extents, Variadic<I64>:$strides,
                       DenseI32ArrayAttr:$box);
  let results = (outs I64:$result);
  let assemblyFormat =
      "$base `[` $extents `]` `by` `[` $strides `]` attr-dict `:` qualified(type($base))";
}

def Kiln_ProducerOp : Kiln_Op<"producer", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Runs on one thread of a warp of its own, beside the rest of the program";
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$body attr-dict";
}

def Kiln_QueueOp : Kiln_Op<"queue"> {
  let summary = "Hands the `count` slots of some rings from the producer to the rest, and back";
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$count);
  let results = (outs I32:$result);
  let assemblyFormat = "$count attr-dict";
}

def Kiln_ReserveOp : Kiln_Op<"reserve"> {
  let summary = "Waits for the next slot to be free. It is full once `bytes` have arrived";
  let arguments = (ins I32:$queue, I32Attr:$bytes);
  let results = (outs I32:$index);
  let assemblyFormat = "$queue `,` $bytes attr-dict";
}

def Kiln_CopyBlockOp : Kiln_TypedOp<"copy_block"> {
  let summary = "Starts a load into a reserved slot; what is outside the tensor gives 0";
  let arguments = (ins I64:$map, Kiln_SharedType:$slot, I32:$queue, I32:$index,
                       Variadic<I64>:$offsets);
}

def Kiln_TakeOp : Kiln_Op<"take"> {
  let summary = "Waits for the next slot to be full";
  let arguments = (ins I32:$queue);
  let results = (outs I32:$index);
  let assemblyFormat = "$queue attr-dict";
}

def Kiln_ReleaseOp : Kiln_Op<"release"> {
  let summary = "Gives back the slot that was taken longest ago, if `condition` is true";
  let arguments = (ins I32:$queue, I1:$condition);
  let assemblyFormat = "$queue `,` $condition attr-dict";
}

//===--- Ping-pong: two consumer warp groups take turns at one queue --------------------------===//

def Kiln_ConsumerGroupOp : Kiln_Op<"consumer_group", [Pure]> {
  let summary = "The thread's consumer warp group, 0 or 1";
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

class Kiln_TurnOp<string mnemonic> : Kiln_Op<mnemonic> {
  let arguments = (ins I32:$queue, I1:$condition);
  let assemblyFormat = "$queue `if` $condition attr-dict";
}

def Kiln_AwaitTurnOp : Kiln_TurnOp<"await_turn"> {
  let summary = "Waits for the other group's `pass_turn`, and goes on from its place in the queue";
}

def Kiln_PassTurnOp : Kiln_TurnOp<"pass_turn"> {
  let summary = "Lets the other consumer warp group take the next slots";
}

// The axle dialect: a model as whole tensors with named axes. The order of a type's axes matters only for inputs,
// outputs and weights, which are row-major in that order; everywhere else axes are matched by name.
#ifndef AXLE_OPS_TD
#define AXLE_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Axle_Dialect : Dialect {
  let name = "axle";
  let cppNamespace = "::axle::ir";
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Axle_TensorType : TypeParameter<"::axle::TensorType", ""> {
  let cppAccessorType = "const ::axle::TensorType&";
}

def Axle_Tensor : TypeDef<Axle_Dialect, "Named"> {
  let mnemonic = "tensor";
  let summary = "a tensor with named axes";
  let description = [{ As in `!axle.tensor<f32, batch = up_to(64), key = up_to(token, 512), next = 256>`. }];
  let parameters = (ins Axle_TensorType:$value);
  let hasCustomAssemblyFormat = 1;
}

class Axle_Attr<string name, string keyword, string type> : AttrDef<Axle_Dialect, name> {
  let mnemonic = keyword;
  let parameters = (ins type:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = type;
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::axle::ir::" # name # "Attr::get($_builder.getContext(), $0)";
}

def Axle_Extent : Axle_Attr<"Extent", "extent", "::axle::Extent">;
def Axle_ScalarOp : Axle_Attr<"ScalarOp", "scalar_op", "::axle::ScalarOp">;
def Axle_Reduction : Axle_Attr<"Reduction", "reduction", "::axle::Reduction">;

class Axle_Op<string mnemonic, list<Trait> traits = []> : Op<Axle_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

class Axle_ValueOp<string mnemonic, list<Trait> traits = [Pure]> : Axle_Op<mnemonic, traits> {
  let results = (outs Axle_Tensor:$result);
}

def Axle_WeightOp : Axle_Op<"weight", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "declares a param of the model, or state";
  let description = [{ `initial` has the three fields of an AxleInitial, and `flags` are of AxleWeightFlag. }];
  let arguments = (ins StrAttr:$name, TypeAttrOf<Axle_Tensor>:$type, UnitAttr:$state,
                       OptionalAttr<ConfinedAttr<DenseF64ArrayAttr, [DenseArrayCount<3>]>>:$initial,
                       DefaultValuedAttr<I64Attr, "0">:$flags);
  let assemblyFormat = "(`state` $state^)? $name (`initial` $initial^)? `:` $type attr-dict";
}

def Axle_FuncOp : Axle_Op<"func", [HasParent<"::mlir::ModuleOp">, IsolatedFromAbove, NoTerminator, SingleBlock,
                                   NoRegionArguments]> {
  let summary = "an entry point; its arguments are its input and output ops, in order";
  let arguments = (ins StrAttr:$name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name $region attr-dict";
}

def Axle_InputOp : Axle_ValueOp<"input", [HasParent<"FuncOp">]> {
  let arguments = (ins StrAttr:$name);
  let assemblyFormat = "$name attr-dict `:` qualified(type($result))";
}

def Axle_OutputOp : Axle_Op<"output", [HasParent<"FuncOp">]> {
  let arguments = (ins StrAttr:$name, Axle_Tensor:$value);
  let assemblyFormat = "$name $value attr-dict `:` qualified(type($value))";
}

def Axle_ParamOp : Axle_ValueOp<"param"> {
  let summary = "what the weight with this name holds at the start of the call";
  let arguments = (ins StrAttr:$name);
  let assemblyFormat = "$name attr-dict `:` qualified(type($result))";
}

def Axle_UpdateOp : Axle_Op<"update", [HasParent<"FuncOp">]> {
  let summary = "what the weight with this name holds after the call";
  let arguments = (ins StrAttr:$name, Axle_Tensor:$value);
  let assemblyFormat = "$name $value attr-dict `:` qualified(type($value))";
  let hasVerifier = 0;
}

def Axle_FullOp : Axle_ValueOp<"full"> {
  let summary = "one number everywhere: an f64 for the float types, else an i64";
  let arguments = (ins AnyAttrOf<[F64Attr, I64Attr]>:$value);
  let assemblyFormat = "`(` $value `)` attr-dict `:` qualified(type($result))";
}

def Axle_ConstantOp : Axle_ValueOp<"constant"> {
  let summary = "row-major elements, as bytes";
  let arguments = (ins StrAttr:$bytes);
  let assemblyFormat = "$bytes attr-dict `:` qualified(type($result))";
}

def Axle_IotaOp : Axle_ValueOp<"iota"> {
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Axle_ExtentOp : Axle_ValueOp<"extent"> {
  let summary = "an extent as an i32 scalar";
  let arguments = (ins Axle_Extent:$extent);
  let assemblyFormat = "`` $extent attr-dict `:` qualified(type($result))";
}

def Axle_MapOp : Axle_ValueOp<"map"> {
  let summary = "a scalar op at every position; all operands have the result's axes";
  let arguments = (ins Axle_ScalarOp:$kind, Variadic<Axle_Tensor>:$inputs);
  let assemblyFormat = "$kind $inputs attr-dict `:` functional-type($inputs, $result)";
}

def Axle_ReduceOp : Axle_ValueOp<"reduce"> {
  let arguments = (ins Axle_Reduction:$kind, Axle_Tensor:$input, StrArrayAttr:$axes);
  let assemblyFormat = "$kind $input `over` $axes attr-dict `:` functional-type($input, $result)";
}

def Axle_DotOp : Axle_ValueOp<"dot"> {
  let summary = "sums products over `axes`, in the result's type or, if that is a narrow float, in f32";
  let description = [{ With `skips_zeros`, a product whose left factor is 0 is 0 even if the right one is not finite. }];
  let arguments = (ins Axle_Tensor:$left, Axle_Tensor:$right, StrArrayAttr:$axes, UnitAttr:$skips_zeros);
  let assemblyFormat = [{
    $left `,` $right `over` $axes (`skips_zeros` $skips_zeros^)? attr-dict `:` functional-type(operands, $result)
  }];
}

def Axle_GatherOp : Axle_ValueOp<"gather"> {
  let arguments = (ins Axle_Tensor:$table, Axle_Tensor:$ids, StrAttr:$axis);
  let assemblyFormat = "$table `[` $ids `]` `along` $axis attr-dict `:` functional-type(operands, $result)";
}

def Axle_ScatterOp : Axle_ValueOp<"scatter"> {
  let summary = "the base after each update, in the row-major order of `over`, the new axes of the ids";
  let arguments = (ins Axle_Tensor:$base, Axle_Tensor:$updates, Axle_Tensor:$ids, StrAttr:$axis, StrArrayAttr:$over,
                       UnitAttr:$adds);
  let assemblyFormat = [{
    (`add` $adds^)? $updates `to` $base `[` $ids `]` `along` $axis `over` $over attr-dict `:`
    functional-type(operands, $result)
  }];
}

def Axle_CumsumOp : Axle_ValueOp<"cumsum"> {
  let arguments = (ins Axle_Tensor:$input, StrAttr:$axis);
  let assemblyFormat = "$input `along` $axis attr-dict `:` functional-type($input, $result)";
}

def Axle_TopKOp : Axle_ValueOp<"top_k"> {
  let summary = "the positions along `axis` of the greatest elements, in order along `best`";
  let arguments = (ins Axle_Tensor:$input, StrAttr:$axis, StrAttr:$best);
  let assemblyFormat = "$input `along` $axis `into` $best attr-dict `:` functional-type($input, $result)";
}

def Axle_WriteOp : Axle_ValueOp<"write"> {
  let summary = "the input with the part in the place of its elements from `start` on";
  let arguments = (ins Axle_Tensor:$input, Axle_Tensor:$part, Axle_Tensor:$start, StrAttr:$axis);
  let assemblyFormat = "$part `into` $input `[` $start `]` `along` $axis attr-dict `:` functional-type(operands, $result)";
}

def Axle_ConcatOp : Axle_ValueOp<"concat"> {
  let arguments = (ins Variadic<Axle_Tensor>:$parts, StrAttr:$axis);
  let assemblyFormat = "$parts `along` $axis attr-dict `:` functional-type($parts, $result)";
}

def Axle_SliceOp : Axle_ValueOp<"slice"> {
  let summary = "as many elements along the axis as the result has, from `start` on";
  let arguments = (ins Axle_Tensor:$input, Axle_Tensor:$start, StrAttr:$axis);
  let assemblyFormat = "$input `from` $start `along` $axis attr-dict `:` functional-type(operands, $result)";
}

// The axis runs through its parts in row-major order.
class Axle_PartsOp<string mnemonic> : Axle_ValueOp<mnemonic> {
  let arguments = (ins Axle_Tensor:$input, StrAttr:$axis, StrArrayAttr:$parts);
  let assemblyFormat = "$input `,` $axis `=` $parts attr-dict `:` functional-type($input, $result)";
}

def Axle_SplitOp : Axle_PartsOp<"split">;
def Axle_MergeOp : Axle_PartsOp<"merge">;

def Axle_WindowOp : Axle_ValueOp<"window"> {
  let summary = "appends `tap`, as a Slide has it; `fill` is a number as in axle.full";
  let arguments = (ins Axle_Tensor:$input, StrAttr:$axis, StrAttr:$tap, I64Attr:$stride, I64Attr:$dilation,
                       I64Attr:$before, I64Attr:$after, AnyAttrOf<[F64Attr, I64Attr]>:$fill);
  let assemblyFormat = [{
    $input `along` $axis `by` $stride `taps` $tap `by` $dilation `padding` $before `,` $after `of` `(` $fill `)`
    attr-dict `:` functional-type($input, $result)
  }];
  let extraClassDeclaration = [{
    Slide slide() { return {getStrideAttr().getInt(), getDilationAttr().getInt(), getBeforeAttr().getInt(),
                            getAfterAttr().getInt()}; }
  }];
}

class Axle_ViewOp<string mnemonic> : Axle_ValueOp<mnemonic> {
  let arguments = (ins Axle_Tensor:$input);
  let assemblyFormat = "$input attr-dict `:` functional-type($input, $result)";
}

def Axle_RenameOp : Axle_ViewOp<"rename"> {
  let summary = "gives the one axis that the result lacks the one name that the input lacks";
}
def Axle_OrderOp : Axle_ViewOp<"order">;
def Axle_BroadcastOp : Axle_ViewOp<"broadcast">;

def Axle_GradOp : Axle_ValueOp<"grad"> {
  let summary = "the derivative of a scalar by each element of `input`";
  let arguments = (ins Axle_Tensor:$loss, Axle_Tensor:$input);
  let assemblyFormat = "$loss `by` $input attr-dict `:` functional-type(operands, $result)";
}

def Axle_CompositeOp : Axle_ValueOp<"composite", [RecursiveMemoryEffects, SingleBlockImplicitTerminator<"YieldOp">,
                                                  NoRegionArguments]> {
  let summary = "a named formula; its body uses the operands directly";
  let arguments = (ins StrAttr:$name, Variadic<Axle_Tensor>:$inputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name `(` $inputs `)` $region attr-dict `:` functional-type($inputs, $result)";
}

def Axle_YieldOp : Op<Axle_Dialect, "yield", [Pure, Terminator, ParentOneOf<["CompositeOp", "StripsOp"]>]> {
  let arguments = (ins Variadic<Axle_Tensor>:$values);
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, ::mlir::ValueRange()); }]>];
  let assemblyFormat = "($values^ `:` qualified(type($values)))? attr-dict";
}

def Axle_ScanOp : Axle_Op<"scan", [RecursiveMemoryEffects, SingleBlock, NoRegionArguments]> {
  let summary = "runs its body for each position below `extent`, from the first or with `reverse` from the last";
  let description = [{
    The body uses earlier values directly, and ends with an axle.next. The results are the carries after the last step,
    and then each stacked value of all steps, with one more axis in front.
  }];
  let arguments = (ins StrAttr:$axis, Axle_Extent:$extent, UnitAttr:$reverse);
  let results = (outs Variadic<Axle_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$axis `` $extent (`reverse` $reverse^)? $region attr-dict (`:` qualified(type($results))^)?";
  let extraClassDeclaration = [{
    NextOp next();
    ::mlir::ResultRange finals();
    ::mlir::ResultRange stacks();
  }];
}

// Two of these are two variables however alike they are, yet an unused one is dead.
class Axle_ScanVariableOp<string mnemonic> : Axle_Op<mnemonic, [HasParent<"ScanOp">]> {
  let results = (outs Res<Axle_Tensor, "", [MemAlloc]>:$result);
}

def Axle_PositionOp : Axle_ScanVariableOp<"position"> {
  let summary = "that of the current step, as an i32 scalar";
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Axle_CarryOp : Axle_ScanVariableOp<"carry"> {
  let summary = "`first` in the first step, and in each other what the axle.next of the step before gave it";
  let arguments = (ins Axle_Tensor:$first);
  let assemblyFormat = "$first attr-dict `:` functional-type($first, $result)";
}

def Axle_NextOp : Axle_Op<"next", [Pure, Terminator, HasParent<"ScanOp">, AttrSizedOperandSegments]> {
  let arguments = (ins Variadic<Axle_Tensor>:$carries, Variadic<Axle_Tensor>:$nexts, Variadic<Axle_Tensor>:$stacked);
  let assemblyFormat = [{
    (`carry` $carries^ `:` qualified(type($carries)) `as` $nexts `:` qualified(type($nexts)))?
    (`stack` $stacked^ `:` qualified(type($stacked)))? attr-dict
  }];
  let hasVerifier = 0;
}

// Passes introduce the ops below; a model as written has none of them.

def Axle_ExpSumOp : Axle_Op<"exp_sum", [Pure, AllTypesMatch<["shift", "sum"]>]> {
  let summary = "the sum of exp(x - shift), where the shift is the maximum clamped to the finite range, in one pass";
  let description = [{
    The sum tells what the clamp hides: it is 0 if all of x is -inf, inf if x holds inf, NaN if x holds a NaN, and
    otherwise at least 1.
  }];
  let arguments = (ins Axle_Tensor:$input, StrArrayAttr:$axes);
  let results = (outs Axle_Tensor:$shift, Axle_Tensor:$sum);
  let assemblyFormat = "$input `over` $axes attr-dict `:` qualified(type($input)) `->` qualified(type($sum))";
}

def Axle_ExpDotOp : Axle_Op<"exp_dot", [Pure, AllTypesMatch<["shift", "sum", "weighted"]>]> {
  let summary = "an exp_sum, and in the same pass the dot of its terms with `values`";
  let description = [{ Shift and sum repeat along the axes that only the values have. Where x is -inf, no value counts. }];
  let arguments = (ins Axle_Tensor:$input, Axle_Tensor:$values, StrArrayAttr:$axes);
  let results = (outs Axle_Tensor:$shift, Axle_Tensor:$sum, Axle_Tensor:$weighted);
  let assemblyFormat = "$input `,` $values `over` $axes attr-dict `:` type(operands) `->` qualified(type($sum))";
}

def Axle_PadOp : Axle_ValueOp<"pad"> {
  let summary = "`fill` with the input in the place of its elements from `starts` on along `axes`";
  let arguments = (ins Axle_Tensor:$fill, Axle_Tensor:$input, StrArrayAttr:$axes, DenseI64ArrayAttr:$starts);
  let assemblyFormat = "$input `into` $fill $starts `along` $axes attr-dict `:` functional-type(operands, $result)";
  let hasVerifier = 0;
}

def Axle_PackOp : Axle_ValueOp<"pack"> {
  let summary = "each four bytes of the input, along the result's last axis, as an i32 word";
  let arguments = (ins Axle_Tensor:$input);
  let assemblyFormat = "$input attr-dict `:` functional-type($input, $result)";
  let hasVerifier = 0;
}

def Axle_WordDotOp : Axle_ValueOp<"word_dot"> {
  let summary = "the dot of the elements that two tensors of words hold";
  let description = [{
    With two inputs, those are bf16 if the result is f32. Otherwise they are i8, and 128 is added to those on the right.
    With four, each i32 sum along the last of `axes` is first lessened by the third and multiplied by the fourth.
    A GPU forms words as it loads them, so it takes three: two of plain i8, and what those sums are multiplied by.
  }];
  let arguments = (ins Variadic<Axle_Tensor>:$inputs, StrArrayAttr:$axes);
  let assemblyFormat = "$inputs `over` $axes attr-dict `:` functional-type($inputs, $result)";
  let hasVerifier = 0;
}

def Axle_StripsOp : Axle_Op<"strips", [RecursiveMemoryEffects, SingleBlockImplicitTerminator<"YieldOp">,
                                       NoRegionArguments]> {
  let summary = "runs its body for each `width` positions along an axis, and at least once";
  let description = [{
    The body may use the extents `strip_start` and `strip_length`. A result that has the axis is the yielded strips end
    to end, and any other is their sum.
  }];
  let arguments = (ins StrAttr:$axis, Axle_Extent:$extent, I64Attr:$width);
  let results = (outs Variadic<Axle_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$axis `` $extent `by` $width $region attr-dict `:` qualified(type($results))";
  let hasVerifier = 0;
}

def Axle_AllReduceOp : Axle_Op<"all_reduce", [Pure]> {
  let summary = "the sum or the maximum of each input over all ranks, in one message";
  let description = [{ The inputs are all f32, f64, i32 or i64, and those of a maximum hold no NaN. }];
  let arguments = (ins Axle_Reduction:$kind, Variadic<Axle_Tensor>:$inputs);
  let results = (outs Variadic<Axle_Tensor>:$results);
  let assemblyFormat = "$kind $inputs attr-dict `:` functional-type($inputs, $results)";
  let hasVerifier = 0;
}

def Axle_CheckOp : Axle_Op<"check"> {
  let summary = "fails the call with check `number` if the scalar `failed` holds; later ops may rely on it";
  let arguments = (ins I64Attr:$number, Axle_Tensor:$failed, Axle_Tensor:$value, Axle_Tensor:$bound);
  let assemblyFormat = "$number `fails` `if` $failed `with` $value `,` $bound attr-dict `:` type(operands)";
}

#endif  // AXLE_OPS_TD

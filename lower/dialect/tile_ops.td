// The tile dialect: a launch program over buffers, and its kernels. A kernel is first a *nest*, a scalar formula in
// loop variables with no loop order, and then a *kernel*, loops over small tiles. Both are shared by all targets.
#ifndef TILE_OPS_TD
#define TILE_OPS_TD

include "lower/dialect/axle_ops.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::axle::tile";
  let useDefaultTypePrinterParser = 1;
  let dependentDialects = ["::axle::ir::AxleDialect"];
}

def Tile_Buffer : TypeDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "the address of elements in memory";
  let parameters = (ins "::mlir::Type":$element);
  let assemblyFormat = "`<` $element `>`";
}

def Tile_Tile : TypeDef<Tile_Dialect, "Tile"> {
  let mnemonic = "tile";
  let summary = "elements held in registers";
  let description = [{
    As in `!tile.tile<f32, next.c = 4 lanes, next.t = 32 threads by 1, next.u = 2>`. Dims are sorted by name, and at
    most one is lanes. A value with no dims has its element's builtin type instead.
  }];
  let parameters = (ins "::mlir::Type":$element, ArrayRefParameter<"::axle::tile::TileDim">:$dims);
  let hasCustomAssemblyFormat = 1;
}

def Tile_Scalar : AnyTypeOf<[AnyFloat, AnyInteger]>;
def Tile_Value : AnyTypeOf<[AnyFloat, AnyInteger, Tile_Tile]>;

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

// The launch program.

def Tile_ProgramOp : Tile_Op<"program", [IsolatedFromAbove, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "the launch program of one function; `extents` are its dynamic extents, in order";
  let arguments = (ins StrAttr:$name, ArrayAttr:$extents, OptionalAttr<Axle_Extent>:$workspace);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name `extents` $extents (`workspace` `` $workspace^)? $region attr-dict";
}

class Tile_SlotOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins I64Attr:$position, StrAttr:$name);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "$position $name attr-dict `:` qualified(type($result))";
}

def Tile_ArgumentOp : Tile_SlotOp<"argument">;
def Tile_WeightOp : Tile_SlotOp<"weight">;

def Tile_FaultOp : Tile_Op<"fault", [Pure]> {
  let summary = "the AxleFault, as three i64";
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_TemporaryOp : Tile_Op<"temporary"> {
  let summary = "part of the workspace; `offset` is in bytes, once planned";
  let arguments = (ins Axle_Extent:$elements, OptionalAttr<Axle_Extent>:$offset);
  let results = (outs Res<Tile_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "`` $elements (`at` `` $offset^)? attr-dict `:` qualified(type($result))";
}

def Tile_ExtentOp : Tile_Op<"extent", [Pure]> {
  let arguments = (ins Axle_Extent:$extent);
  let results = (outs I64:$result);
  let assemblyFormat = "`` $extent attr-dict";
}

def Tile_NumberOp : Tile_Op<"number", [Pure]> {
  let summary = "a constant that kernels take as an argument, so that nests which differ only in it share one";
  let arguments = (ins I64Attr:$value);
  let results = (outs I64:$result);
  let assemblyFormat = "$value attr-dict";
}

def Tile_DistinctOp : Tile_Op<"distinct"> {
  let summary = "lists `length` ids with few or no repeats, and gives each one's place in the list and the list's count";
  let arguments = (ins Tile_Buffer:$ids, Axle_Extent:$length, Tile_Buffer:$list, Tile_Buffer:$places, Tile_Buffer:$count);
  let assemblyFormat = "$ids `` $length `to` $list `,` $places `,` $count attr-dict `:` type(operands)";
}

def Tile_AllReduceOp : Tile_Op<"all_reduce"> {
  let summary = "an axle.all_reduce of temporaries, in place";
  let arguments = (ins Axle_Reduction:$kind, Variadic<Tile_Buffer>:$buffers);
  let assemblyFormat = "$kind $buffers attr-dict `:` type($buffers)";
}

def Tile_StripsOp : Tile_Op<"strips", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "a loop of the launch program, as in axle.strips";
  let arguments = (ins Axle_Extent:$extent, I64Attr:$width);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`` $extent `by` $width $region attr-dict";
}

def Tile_ScanOp : Tile_Op<"scan", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "a loop of the launch program, in which the extent `position` takes each value below `extent`";
  let arguments = (ins Axle_Extent:$position, Axle_Extent:$extent, UnitAttr:$reverse);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`` $position `below` `` $extent (`reverse` $reverse^)? $region attr-dict";
}

def Tile_LaunchOp : Tile_Op<"launch"> {
  let arguments = (ins FlatSymbolRefAttr:$kernel, Axle_Extent:$tasks, Axle_Extent:$bytes, Axle_Extent:$operations,
                       Variadic<AnyType>:$arguments);
  let assemblyFormat = [{
    $kernel `(` $arguments `)` `tasks` `` $tasks `bytes` `` $bytes `operations` `` $operations attr-dict `:` type($arguments)
  }];
}

// Scalars and tiles alike.

def Tile_ConstantOp : Tile_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "attr-dict $value";
}

def Tile_MapOp : Tile_Op<"map", [Pure]> {
  let summary = "a scalar op on the union of its operands' dims";
  let description = [{
    With `loose`, a maximum or minimum that meets a NaN may give either operand, and an exp may be as rough as its
    argument's last bit makes it, and give 0 for a subnormal. A tanh may be off by a few last places of 1.
  }];
  let arguments = (ins Axle_ScalarOp:$kind, Variadic<Tile_Value>:$inputs, UnitAttr:$loose);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$kind $inputs (`loose` $loose^)? attr-dict `:` functional-type($inputs, $result)";
  let hasVerifier = 1;
}

// Nests.

def Tile_NestOp : Tile_Op<"nest", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "one fused kernel: each write happens for all values of the axes in its index";
  let description = [{
    No fold depends on an axis that some fold reduces, or on one that some write lacks; but the elements of the other
    folds may come from one dot. A `fat` nest has a dot that is to run in tiles, with its operands prepared for that.
  }];
  let arguments = (ins UnitAttr:$fat);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "(`fat` $fat^)? $region attr-dict";
}

def Tile_AxisOp : Tile_Op<"axis", [HasParent<"NestOp">, AttrSizedOperandSegments]> {
  let summary = "a loop variable below `extent`";
  let description = [{
    With a `part`, it takes only that part's run of `chunk` values. With a `limit`, it stays below the i64 there.
  }];
  let arguments = (ins StrAttr:$name, Axle_Extent:$extent, Optional<I64>:$part, OptionalAttr<Axle_Extent>:$chunk,
                       Optional<Tile_Buffer>:$limit);
  // Two axes are two variables however alike they are, yet an unused one is dead.
  let results = (outs Res<I64, "", [MemAlloc]>:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::llvm::StringRef":$name, "::axle::Extent":$extent,
                                 "::mlir::Value":$part, "::axle::ir::ExtentAttr":$chunk), [{
    build($_builder, $_state, type, name, extent, part, chunk, ::mlir::Value());
  }]>];
  let assemblyFormat = [{
    $name `` $extent (`part` $part^ `of` `` $chunk)? (`below` $limit^ `:` qualified(type($limit)))? attr-dict
  }];
}

def Tile_ReadOp : Tile_Op<"read", [Pure, HasParent<"NestOp">]> {
  let summary = "the element at the sum of indices times strides";
  let arguments = (ins Tile_Buffer:$buffer, Variadic<I64>:$indices, ArrayAttr:$strides);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = [{
    $buffer `` custom<Index>($indices, $strides) attr-dict `:` qualified(type($buffer)) `->` type($result)
  }];
}

def Tile_WriteOp : Tile_Op<"write", [HasParent<"NestOp">, AttrSizedOperandSegments]> {
  let arguments = (ins Tile_Scalar:$value, Tile_Buffer:$buffer, Variadic<I64>:$indices, ArrayAttr:$strides,
                       Optional<I1>:$condition);
  let assemblyFormat = [{
    $value `to` $buffer `` custom<Index>($indices, $strides) (`if` $condition^)? attr-dict `:` type($value) `,`
    qualified(type($buffer))
  }];
}

def Tile_FoldOp : Tile_Op<"fold", [Pure, HasParent<"NestOp">, AttrSizedOperandSegments]> {
  let summary = "a reduction with a tuple of state; tiling/reducer.h names the reducers";
  let arguments = (ins StrAttr:$reducer, Variadic<Tile_Scalar>:$inputs, Variadic<I64>:$axes);
  let results = (outs Variadic<Tile_Scalar>:$states);
  let assemblyFormat = "$reducer `(` $inputs `)` `over` `[` $axes `]` attr-dict `:` functional-type($inputs, $states)";
}

def Tile_RunningSumOp : Tile_Op<"running_sum", [Pure, HasParent<"NestOp">, AllTypesMatch<["input", "result"]>]> {
  let summary = "the sum of the input up to here along `axis`; a nest has at most one, and all its writes have that axis";
  let arguments = (ins Tile_Scalar:$input, I64:$axis);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$input `along` $axis attr-dict `:` type($result)";
}

def Tile_SerialOp : Tile_Op<"serial", [HasParent<"NestOp">]> {
  let summary = "the nest takes these axes one value at a time, in row-major order, and reads what it wrote earlier";
  let description = [{ They are listed in the order of their definitions. }];
  let arguments = (ins Variadic<I64>:$axes);
  let assemblyFormat = "`[` $axes `]` attr-dict";
}

// Kernels. Their loops and guards are scf.for and scf.if.

def Tile_KernelOp : Tile_Op<"kernel", [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "one task, run by `threads` threads; the block takes the task's number, then the launch's arguments";
  let description = [{
    The first of those is the number of tasks. With `tensor_maps`, a launch has further arguments, as AxleKernel says,
    and a block has a warp group more, which only fetches. Its other threads form `teams` that take its tasks in turn.
    `resident` blocks share a multiprocessor, and those of a `cluster` share the right operand of a tile.group_dot.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$threads, DefaultValuedAttr<I64Attr, "0">:$tensor_maps,
                       DefaultValuedAttr<I64Attr, "1">:$teams, DefaultValuedAttr<I64Attr, "1">:$resident,
                       DefaultValuedAttr<I64Attr, "1">:$cluster);
  let extraClassDeclaration = [{
    int block_threads() { return static_cast<int>(getThreads() * getTeams()) + (getTensorMaps() > 0 ? 128 : 0); }
  }];
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name `threads` $threads $region attr-dict";
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "the position along the result's one dim";
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_SpreadOp : Tile_Op<"spread", [Pure]> {
  let summary = "repeats a value along more dims";
  let arguments = (ins Tile_Value:$input);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$input attr-dict `:` functional-type($input, $result)";
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "combines the dims that the result lacks by a scalar op, in an order that the layout fixes";
  let arguments = (ins Axle_ScalarOp:$kind, Tile_Tile:$input, UnitAttr:$loose);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$kind $input (`loose` $loose^)? attr-dict `:` functional-type($input, $result)";
  let hasVerifier = 1;
}

def Tile_MultiplyAddOp : Tile_Op<"multiply_add", [Pure, AllTypesMatch<["sum", "result"]>]> {
  let summary = "`sum` plus the products, one after another along the unrolled dims that it lacks";
  let description = [{ With `words`, each product is that of two words of an axle.word_dot. }];
  let arguments = (ins Tile_Value:$left, Tile_Value:$right, Tile_Value:$sum, UnitAttr:$words);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "(`words` $words^)? $left `,` $right `to` $sum attr-dict `:` type($left) `,` type($right) `,` type($sum)";
}

def Tile_PrefixOp : Tile_Op<"prefix", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "the sum of the elements before each one along a dim";
  let arguments = (ins Tile_Tile:$input, StrAttr:$along);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$input `along` $along attr-dict `:` qualified(type($result))";
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "waits until all the task's threads have finished their earlier loads and stores";
  let assemblyFormat = "attr-dict";
}

def Tile_ScratchOp : Tile_Op<"scratch"> {
  let summary = "memory of the task's own";
  let arguments = (ins I64Attr:$elements);
  let results = (outs Res<Tile_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "$elements attr-dict `:` qualified(type($result))";
}

def Tile_AddressOp : Tile_Op<"address", [Pure]> {
  let summary = "a buffer's address, counted in elements";
  let arguments = (ins Tile_Buffer:$buffer);
  let results = (outs I64:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
}

def Tile_LoadOp : Tile_Op<"load", [MemoryEffects<[MemRead]>]> {
  let summary = "the elements at `offset`, plus the position along the dim `along` if there is one";
  let description = [{ Where `mask` is false nothing is read and the element is unspecified. }];
  let arguments = (ins Tile_Buffer:$buffer, Tile_Value:$offset, Optional<Tile_Value>:$mask,
                       OptionalAttr<StrAttr>:$along);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $buffer `[` $offset `]` (`along` $along^)? (`if` $mask^)? attr-dict `:` functional-type(operands, $result)
  }];
}

def Tile_StoreOp : Tile_Op<"store", [MemoryEffects<[MemWrite]>]> {
  let summary = "the reverse of a load; threads that the value's dims do not tell apart store it once";
  let description = [{ A `streaming` store has no mask, and passes the caches by if its runs are aligned. }];
  let arguments = (ins Tile_Value:$value, Tile_Buffer:$buffer, Tile_Value:$offset, Optional<Tile_Value>:$mask,
                       OptionalAttr<StrAttr>:$along, UnitAttr:$streaming);
  let assemblyFormat = [{
    $value `to` $buffer `[` $offset `]` (`along` $along^)? (`if` $mask^)? (`streaming` $streaming^)? attr-dict `:`
    type(operands)
  }];
}

def Tile_MatrixOp : Tile_Op<"matrix", [Pure, AttrSizedOperandSegments, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "an operand that a GPU task takes through shared memory, a slice of its depth at a time";
  let description = [{
    It starts at `offset` and is `width` wide, of which `count` exist, `stride` apart; the rest are zeros. It has a
    stride for each axis of its depth. With a `map`, it also starts at `corner` in that one of the kernel's tensor maps.
    The corner is along the width, the axes of the depth from the last to the first, and then any others.
  }];
  let arguments = (ins Tile_Buffer:$buffer, I64:$offset, I64:$count, I64:$stride, Variadic<I64>:$depth_strides,
                       I64Attr:$width, OptionalAttr<I64Attr>:$map, Variadic<I64>:$corner);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = [{
    $buffer `[` $offset `]` $count `of` $width `apart` $stride `[` $depth_strides `]` (`map` $map^ `at` `[` $corner `]`)?
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_BlockDotOp : Tile_Op<"block_dot", [NoTerminator, SingleBlock, AttrSizedOperandSegments]> {
  let summary = "a tile of a matrix product, which all the threads of a GPU task compute together";
  let description = [{
    The operands are tile.matrix ops, whose widths are the rows and the columns. Each sum is over all points below
    `depths`.

    Shared memory has no room for the tile, so the region runs once for each half of its rows. It takes the number of
    the half's first row and a buffer of sums whose rows are `pitch()` apart. Sums start afresh after `restart`
    terms, unless that is 0.

    With `steps`, both operands are i8 and the sums f32. The left one, or the right if `scales_right`, is multiplied by
    that matrix of f32, which does not vary along the last of `depths`.
  }];
  let arguments = (ins Tile_Buffer:$left, Tile_Buffer:$right, Variadic<I64>:$depths, I64Attr:$restart,
                       Optional<Tile_Buffer>:$steps, UnitAttr:$scales_right);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $left `,` $right `over` `[` $depths `]` `restart` $restart (`steps` $steps^ `of` qualified(type($steps)))?
    (`right` $scales_right^)? attr-dict `:` qualified(type($left)) `,` qualified(type($right)) $region
  }];
  let extraClassDeclaration = [{
    int rows();
    int columns();
    // The padding puts the rows that a warp stores together in different banks.
    int pitch() { return columns() + 8; }
  }];
}

def Tile_GroupDotOp : Tile_Op<"group_dot", [NoTerminator, SingleBlock]> {
  let summary = "a tile.block_dot for warp groups, whose operands have tensor maps";
  let description = [{
    Each warp then runs the region by itself, on one piece of its sums after another. That takes the piece's first row,
    its first column, and a tile of 16 rows by 64 columns, with a run of the columns in lanes.
  }];
  let arguments = (ins Tile_Buffer:$left, Tile_Buffer:$right, Variadic<I64>:$depths, I64Attr:$restart);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $left `,` $right `over` `[` $depths `]` `restart` $restart attr-dict `:` qualified(type($left)) `,`
    qualified(type($right)) $region
  }];
}

def Tile_StagedLoopOp : Tile_Op<"staged_loop", [SingleBlock, AttrSizedOperandSegments]> {
  let summary = "a loop of all the threads of a GPU task over slices of tile.matrix ops, which it fetches ahead";
  let description = [{
    The matrices have one axis of depth, and zeros from `depth` on. The loop goes along it from `begin`, a multiple of
    `step`, until `end`. The region takes the position, a slice of each matrix, and the carries.
  }];
  let arguments = (ins I64:$begin, I64:$end, I64Attr:$step, I64:$depth, Variadic<Tile_Buffer>:$matrices,
                       Variadic<Tile_Value>:$carries);
  let results = (outs Variadic<Tile_Value>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $begin `to` $end `by` $step `of` $depth `over` `[` $matrices `]` `with` `[` $carries `]` attr-dict `:`
    `[` type($matrices) `]` functional-type($carries, $results) $region
  }];
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, HasParent<"StagedLoopOp">]> {
  let arguments = (ins Variadic<Tile_Value>:$carries);
  let assemblyFormat = "$carries attr-dict `:` type($carries)";
}

def Tile_SliceDotOp : Tile_Op<"slice_dot", [Pure, AllTypesMatch<["sum", "result"]>]> {
  let summary = "`sum` plus the product of a tile, rounded to the type of a tile.staged_loop's slice, with that slice";
  let description = [{
    It is summed along the slice's width if `across`, and else along its depth. Both tiles lie as tensor cores have
    them: rows in an even number of registers and in threads 4 apart, and the other axis in two lanes, four threads,
    and registers.
  }];
  let arguments = (ins Tile_Tile:$left, Tile_Buffer:$slice, Tile_Tile:$sum, UnitAttr:$across);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $left `,` $slice (`across` $across^)? `to` $sum attr-dict `:` qualified(type($left)) `,` qualified(type($slice)) `,`
    qualified(type($sum))
  }];
}

def Tile_PrefetchOp : Tile_Op<"prefetch"> {
  let summary = "asks for the memory at `offset`, which need not exist; `far` keeps it out of the nearest cache";
  let arguments = (ins Tile_Buffer:$buffer, Tile_Value:$offset, UnitAttr:$far);
  let assemblyFormat = "$buffer `[` $offset `]` (`far` $far^)? attr-dict `:` type(operands)";
}

#endif  // TILE_OPS_TD

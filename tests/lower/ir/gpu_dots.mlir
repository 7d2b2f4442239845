// RUN: split-file %s %t

// Narrow floats go through three stages of cp.async and ldmatrix to mma.sync. The bias is added in the same kernel.
// RUN: %dump %t/bf16.mlir --target=cuda --stage=tiles | FileCheck %s --check-prefix=TILES --implicit-check-not=tile.kernel
// RUN: %dump %t/bf16.mlir --stage=ptx | FileCheck %s --check-prefixes=PTX,BF16 --implicit-check-not=.local
// RUN: sed s/bf16/f16/ %t/bf16.mlir > %t/f16.mlir
// RUN: %dump %t/f16.mlir --stage=ptx | FileCheck %s --check-prefixes=PTX,F16
// TILES: tile.kernel @kernel_0 threads 256
// TILES: tile.matrix {{.*}} of 128 apart
// TILES: tile.matrix {{.*}} of 128 apart
// TILES: tile.block_dot {{.*}} restart 0
// TILES: tile.store {{.*}} along "n.r"
// PTX: .extern .shared .align 1024 .b8 kernel_0_shared[]
// PTX-DAG: cp.async.cg.shared.global {{.*}}, 16,
// PTX-DAG: cp.async.commit_group
// PTX-DAG: cp.async.wait_group 1
// BF16-DAG: ldmatrix.sync.aligned.m8n8.x4.shared.b16
// BF16-DAG: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// BF16-DAG: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
// F16-DAG: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
// PTX-DAG: st.global.{{v4.b32|v2.b64}}

// For sm_90a, one warp group fetches by TMA and hands its registers to two that multiply, a slice ahead of their waits.
// RUN: %dump %t/bf16.mlir --gpu=sm_90a --stage=ptx | FileCheck %s --check-prefix=HOPPER --implicit-check-not=mma.sync
// HOPPER: .target sm_90a
// HOPPER: .maxntid 384
// HOPPER-DAG: setmaxnreg.dec.sync.aligned.u32 40
// HOPPER-DAG: setmaxnreg.inc.sync.aligned.u32 232
// HOPPER-DAG: cp.async.bulk.tensor.2d
// HOPPER-DAG: wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k16.f32.bf16.bf16
// HOPPER-DAG: wgmma.wait_group.sync.aligned 1

// f32 keeps all its bits, so it never meets the tensor cores.
// RUN: sed s/bf16/f32/ %t/bf16.mlir > %t/f32.mlir
// RUN: %dump %t/f32.mlir --stage=ptx | FileCheck %s --check-prefixes=PTX,F32 --implicit-check-not=mma.sync
// F32-DAG: ld.shared.{{v4.b32|v2.b64}}
// F32-DAG: fma.rn.f32

// Bytes take mma.sync too. ldmatrix transposes them in pairs, which prmt then separates.
// RUN: sed -e '/^![xw] /s/bf16/i8/' -e s/bf16/i32/ %t/bf16.mlir > %t/i8.mlir
// RUN: %dump %t/i8.mlir --stage=ptx | FileCheck %s --check-prefixes=PTX,I8 --implicit-check-not=.local
// I8-DAG: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// I8-DAG: prmt.b32 {{.*}}, 0x7531
// I8-DAG: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32

// So do those of --precision=int8, with a step for each of several blocks, or for the whole depth.
// RUN: %dump %t/linear.mlir --precision=int8 --target=cuda --stage=tiles | FileCheck %s --check-prefix=STEPS
// RUN: %dump %t/linear.mlir --precision=int8 --stage=ptx | FileCheck %s --check-prefix=LEVELS
// RUN: sed s/1024/200/ %t/linear.mlir > %t/shallow.mlir
// RUN: %dump %t/shallow.mlir --precision=int8 --stage=ptx | FileCheck %s --check-prefix=LEVELS
// STEPS: tile.block_dot {{.*}} steps {{.*}} : !tile.buffer<i8>, !tile.buffer<i8>
// LEVELS: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32

// A product whose epilogue follows an index does nothing once a check has failed.
// RUN: %dump %t/lookup.mlir --target=cuda --stage=tiles | FileCheck %s --check-prefix=GUARD
// GUARD-LABEL: tile.kernel @kernel_1
// GUARD: tile.load %{{.*}} : (!tile.buffer<i64>, i64) -> i64
// GUARD: scf.if
// GUARD: tile.block_dot

//--- bf16.mlir
!x = !axle.tensor<bf16, m = 4096, k = 1024>
!w = !axle.tensor<bf16, k = 1024, n = 4096>
!bias = !axle.tensor<bf16, n = 4096>
!y = !axle.tensor<bf16, m = 4096, n = 4096>
module @m {
  axle.func "f" {
    %x = axle.input "x" : !x
    %w = axle.input "w" : !w
    %bias = axle.input "bias" : !bias
    %sums = axle.dot %x, %w over ["k"] : (!x, !w) -> !y
    %wide = axle.broadcast %bias : (!bias) -> !y
    %y = axle.map add %sums, %wide : (!y, !y) -> !y
    axle.output "y" %y : !y
  }
}

//--- linear.mlir
!x = !axle.tensor<f32, m = 4096, k = 1024>
!w = !axle.tensor<f32, n = 4096, k = 1024>
!y = !axle.tensor<f32, m = 4096, n = 4096>
module @m {
  axle.weight "w" : !w
  axle.func "f" {
    %x = axle.input "x" : !x
    %w = axle.param "w" : !w
    %y = axle.dot %x, %w over ["k"] : (!x, !w) -> !y
    axle.output "y" %y : !y
  }
}

//--- lookup.mlir
!x = !axle.tensor<bf16, m = 75, k = 56>
!table = !axle.tensor<f32, v = 3, n = 88>
!ids = !axle.tensor<i32, m = 75>
!w = !axle.tensor<bf16, k = 56, n = 88>
!y = !axle.tensor<f32, m = 75, n = 88>
module @m {
  axle.func "f" {
    %x = axle.input "x" : !x
    %table = axle.input "table" : !table
    %w = axle.input "w" : !w
    %ids = axle.input "ids" : !ids
    %rows = axle.gather %table[%ids] along "v" : (!table, !ids) -> !y
    %sums = axle.dot %x, %w over ["k"] : (!x, !w) -> !y
    %y = axle.map add %sums, %rows : (!y, !y) -> !y
    axle.output "y" %y : !y
  }
}

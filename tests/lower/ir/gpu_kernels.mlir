// RUN: split-file %s %t

// A row of odd length is read once, in 16-byte accesses, and reduced by shuffles and then through shared memory.
// RUN: %dump %t/centre.mlir --target=cuda --stage=tiles | FileCheck %s --check-prefix=TILES --implicit-check-not=scf.for
// RUN: %dump %t/centre.mlir --target=cuda --stage=kernels | FileCheck %s --check-prefix=KERNELS
// RUN: %dump %t/centre.mlir --stage=ptx | FileCheck %s --check-prefix=PTX --implicit-check-not=.local --implicit-check-not=call
// TILES: tile.kernel @kernel_0 threads 256
// TILES: tile.map remainder
// TILES: tile.load {{.*}} along "c.r" if {{.*}} -> !tile.tile<f32, c.r = 4 lanes, c.t = 256 threads by 1, c.u = 5>
// TILES-NOT: tile.load
// KERNELS: gpu.func @kernel_0{{.*}} kernel
// KERNELS-COUNT-5: gpu.shuffle xor
// KERNELS-COUNT-2: gpu.barrier
// PTX: .target sm_80
// PTX: .maxntid 256
// PTX-DAG: %nctaid.x
// PTX-DAG: ld.global.nc.{{v4.b32|v2.b64}}
// PTX-DAG: shfl.sync.bfly
// PTX-DAG: st.global.{{v4.b32|v2.b64}}

// The kernel that follows ids does nothing once a check has failed.
// RUN: %dump %t/lookup.mlir --target=cuda --stage=tiles | FileCheck %s --check-prefix=GUARD
// GUARD-LABEL: tile.kernel @kernel_1
// GUARD: tile.load %{{.*}} : (!tile.buffer<i64>, i64) -> i64
// GUARD: scf.if
// GUARD: tile.load {{.*}} -> !tile.tile<bf16, c.r = 8 lanes

//--- centre.mlir
!matrix = !axle.tensor<f32, r = 100000, c = 4099>
!rows = !axle.tensor<f32, r = 100000>
module @m {
  axle.func "f" {
    %x = axle.input "x" : !matrix
    %m = axle.reduce max %x over ["c"] : (!matrix) -> !rows
    %wide = axle.broadcast %m : (!rows) -> !matrix
    %y = axle.map subtract %x, %wide : (!matrix, !matrix) -> !matrix
    axle.output "y" %y : !matrix
  }
}

//--- lookup.mlir
!table = !axle.tensor<bf16, v = 1000, c = 768>
!ids = !axle.tensor<i32, t = 512>
!rows = !axle.tensor<bf16, t = 512, c = 768>
module @m {
  axle.func "f" {
    %table = axle.input "table" : !table
    %ids = axle.input "ids" : !ids
    %y = axle.gather %table[%ids] along "v" : (!table, !ids) -> !rows
    axle.output "y" %y : !rows
  }
}

// The tiles that each strategy picks on AVX-512, and the instructions that they must become.
// REQUIRES: x86_64
// RUN: split-file %s %t

// RUN: %dump %t/softmax.mlir --cpu=x86-64-v4 --stage=tiles | FileCheck %s --check-prefix=SOFTMAX
// RUN: %dump %t/softmax.mlir --cpu=x86-64-v4 --stage=asm | FileCheck %s --check-prefix=V4 --implicit-check-not=call{{.*}}exp
// RUN: %dump %t/softmax.mlir --cpu=x86-64-v3 --stage=asm | FileCheck %s --check-prefix=V3 --implicit-check-not=zmm
// RUN: %dump %t/softmax.mlir --cpu=x86-64-v2 --stage=asm | FileCheck %s --check-prefix=V2 --implicit-check-not=ymm
// Each exponential is taken once, and the last sweep loads it.
// SOFTMAX: [[KEPT:%.*]] = tile.scratch
// SOFTMAX: tile.prefetch
// SOFTMAX: [[TERM:%.*]] = tile.map exp {{.*}} c.r = 16 lanes
// SOFTMAX: tile.store [[TERM]] to [[KEPT]]
// SOFTMAX: tile.load [[KEPT]]
// SOFTMAX-NOT: tile.map exp
// V4-DAG: vscalefps {{.*}}zmm
// V4-DAG: vmovups {{.*}}zmm{{.*}} {%k
// V3-DAG: vfmadd{{.*}}ps {{.*}}ymm
// V3-DAG: vmaskmovps
// V2: mulps

// RUN: %dump %t/transpose.mlir --cpu=x86-64-v4 --stage=tiles | FileCheck %s --check-prefix=TRANSPOSE
// RUN: %dump %t/transpose.mlir --cpu=x86-64-v4 --stage=asm | FileCheck %s --check-prefix=STREAM --implicit-check-not=gather --implicit-check-not=scatter
// TRANSPOSE: tile.load {{.*}} along "c.r" : {{.*}} -> !tile.tile<f32, c.r = 16, r.r = 16 lanes>
// TRANSPOSE: tile.store {{.*}} along "r.r" streaming
// STREAM-DAG: vmovntps {{.*}}zmm
// STREAM-DAG: sfence

// Rows of three go side by side in the lanes, and so do columns.
// RUN: %dump %t/short_rows.mlir --cpu=x86-64-v4 --stage=tiles | FileCheck %s --check-prefix=SHORT
// SHORT: tile.reduce add {{.*}} -> !tile.tile<f32, r.r = 16 lanes
// RUN: %dump %t/columns.mlir --cpu=x86-64-v4 --stage=tiles | FileCheck %s --check-prefix=COLUMNS
// COLUMNS: scf.for {{.*}} -> (!tile.tile<f32, c.r = 16 lanes, c.u = 8>)

//--- softmax.mlir
!matrix = !axle.tensor<f32, r = 512, c = 1003>
!rows = !axle.tensor<f32, r = 512>
module @m {
  axle.func "f" {
    %x = axle.input "x" : !matrix
    %m = axle.reduce max %x over ["c"] : (!matrix) -> !rows
    %wide = axle.broadcast %m : (!rows) -> !matrix
    %d = axle.map subtract %x, %wide : (!matrix, !matrix) -> !matrix
    %e = axle.map exp %d : (!matrix) -> !matrix
    %s = axle.reduce sum %e over ["c"] : (!matrix) -> !rows
    %total = axle.broadcast %s : (!rows) -> !matrix
    %y = axle.map divide %e, %total : (!matrix, !matrix) -> !matrix
    axle.output "y" %y : !matrix
  }
}

//--- transpose.mlir
!matrix = !axle.tensor<f32, r = 4096, c = 2048>
!turned = !axle.tensor<f32, c = 2048, r = 4096>
module @m {
  axle.func "f" {
    %x = axle.input "x" : !matrix
    %y = axle.order %x : (!matrix) -> !turned
    axle.output "y" %y : !turned
  }
}

//--- short_rows.mlir
!matrix = !axle.tensor<f32, r = 100000, c = 3>
!rows = !axle.tensor<f32, r = 100000>
module @m {
  axle.func "f" {
    %x = axle.input "x" : !matrix
    %y = axle.reduce sum %x over ["c"] : (!matrix) -> !rows
    axle.output "y" %y : !rows
  }
}

//--- columns.mlir
!matrix = !axle.tensor<f32, r = 100, c = 4096>
!columns = !axle.tensor<f32, c = 4096>
module @m {
  axle.func "f" {
    %x = axle.input "x" : !matrix
    %y = axle.reduce sum %x over ["r"] : (!matrix) -> !columns
    axle.output "y" %y : !columns
  }
}

// RUN: %dump %s --stage=fused | FileCheck %s

!row = !axle.tensor<f32, c = 500>
!matrix = !axle.tensor<f32, r = 700, c = 500>
!narrow = !axle.tensor<bf16, c = 500>
!total = !axle.tensor<bf16>
module @simplify {
  // The function is taken once for each element of the row, and not for each of its copies.
  // CHECK-LABEL: tile.program "broadcasts_come_last"
  // CHECK: tile.temporary<500>
  // CHECK: tile.map erf
  // CHECK: tile.nest
  // CHECK-NOT: tile.map
  axle.func "broadcasts_come_last" {
    %x = axle.input "x" : !row
    %wide = axle.broadcast %x : (!row) -> !matrix
    %y = axle.map erf %wide : (!matrix) -> !matrix
    axle.output "y" %y : !matrix
  }

  // CHECK-LABEL: tile.program "cube"
  // CHECK-COUNT-2: tile.map multiply
  // CHECK-NOT: tile.map
  axle.func "cube" {
    %x = axle.input "x" : !row
    %three = axle.full(3.0) : !row
    %y = axle.map pow %x, %three : (!row, !row) -> !row
    axle.output "y" %y : !row
  }

  // CHECK-LABEL: tile.program "narrow_sum"
  // CHECK: tile.map cast %{{.*}} : (bf16) -> f32
  // CHECK-NEXT: tile.fold "sum"{{.*}} : (f32) -> f32
  // CHECK-NEXT: tile.map cast %{{.*}} : (f32) -> bf16
  axle.func "narrow_sum" {
    %x = axle.input "x" : !narrow
    %y = axle.reduce sum %x over ["c"] : (!narrow) -> !total
    axle.output "y" %y : !total
  }
}

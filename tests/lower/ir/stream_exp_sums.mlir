// RUN: %dump %s --stage=fused | FileCheck %s

!matrix = !axle.tensor<f32, r = 50, c = 50>
!turned = !axle.tensor<f32, c = 50, r = 50>
!rows = !axle.tensor<f32, r = 50>
!columns = !axle.tensor<f32, c = 50>
module @streams {
  // CHECK-LABEL: tile.program "softmax"
  // CHECK: tile.fold "exp_sum"
  // CHECK-NOT: tile.fold
  // CHECK-NOT: tile.nest
  axle.func "softmax" {
    %x = axle.input "x" : !matrix
    %m = axle.reduce max %x over ["c"] : (!matrix) -> !rows
    %wide = axle.broadcast %m : (!rows) -> !matrix
    %turned = axle.order %x : (!matrix) -> !turned
    %d = axle.map subtract %turned, %wide : (!turned, !matrix) -> !turned
    %e = axle.map exp %d : (!turned) -> !turned
    %s = axle.reduce sum %e over ["c"] : (!turned) -> !rows
    %total = axle.broadcast %s : (!rows) -> !matrix
    %y = axle.map divide %e, %total : (!turned, !matrix) -> !matrix
    axle.output "y" %y : !matrix
  }

  // CHECK-LABEL: tile.program "maximum_over_another_axis"
  // CHECK-NOT: tile.fold "exp_sum"
  axle.func "maximum_over_another_axis" {
    %x = axle.input "x" : !matrix
    %m = axle.reduce max %x over ["r"] : (!matrix) -> !columns
    %wide = axle.broadcast %m : (!columns) -> !matrix
    %d = axle.map subtract %x, %wide : (!matrix, !matrix) -> !matrix
    %e = axle.map exp %d : (!matrix) -> !matrix
    %s = axle.reduce sum %e over ["c"] : (!matrix) -> !rows
    axle.output "s" %s : !rows
  }

  // CHECK-LABEL: tile.program "maximum_of_another_tensor"
  // CHECK-NOT: tile.fold "exp_sum"
  axle.func "maximum_of_another_tensor" {
    %x = axle.input "x" : !matrix
    %y = axle.input "y" : !matrix
    %m = axle.reduce max %y over ["c"] : (!matrix) -> !rows
    %wide = axle.broadcast %m : (!rows) -> !matrix
    %d = axle.map subtract %x, %wide : (!matrix, !matrix) -> !matrix
    %e = axle.map exp %d : (!matrix) -> !matrix
    %s = axle.reduce sum %e over ["c"] : (!matrix) -> !rows
    axle.output "s" %s : !rows
  }
}

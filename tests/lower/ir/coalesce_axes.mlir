// RUN: %dump %s --stage=fused | FileCheck %s

!image = !axle.tensor<f32, y = up_to(90), x = 70, rgb = 3>
!rgb = !axle.tensor<f32, rgb = 3>
!turned = !axle.tensor<f32, rgb = 3, y = up_to(90), x = 70>
module @coalesce {
  // CHECK-LABEL: tile.program "all"
  // CHECK: tile.nest
  // CHECK-NEXT: tile.axis "y_x_rgb"<210 * up_to(y, 90)>
  // CHECK-NEXT: tile.read
  axle.func "all" {
    %x = axle.input "x" : !image
    %y = axle.map negate %x : (!image) -> !image
    axle.output "y" %y : !image
  }

  // CHECK-LABEL: tile.program "reduced_axes"
  // CHECK-DAG: [[PIXEL:%.*]] = tile.axis "y_x"<70 * up_to(y, 90)>
  // CHECK-DAG: [[RGB:%.*]] = tile.axis "rgb"<3>
  // CHECK: tile.read %{{.*}}[[[PIXEL]] * 3, [[RGB]] * 1]
  // CHECK: tile.fold "sum"(%{{.*}}) over[[[PIXEL]]]
  axle.func "reduced_axes" {
    %x = axle.input "x" : !image
    %y = axle.reduce sum %x over ["x", "y"] : (!image) -> !rgb
    axle.output "y" %y : !rgb
  }

  // CHECK-LABEL: tile.program "transposed"
  // CHECK-DAG: [[PIXEL:%.*]] = tile.axis "y_x"
  // CHECK-DAG: [[RGB:%.*]] = tile.axis "rgb"
  // CHECK: tile.write %{{.*}} to %{{.*}}[[[RGB]] * 70 * up_to(y, 90), [[PIXEL]] * 1]
  axle.func "transposed" {
    %x = axle.input "x" : !image
    %y = axle.order %x : (!image) -> !turned
    axle.output "y" %y : !turned
  }
}

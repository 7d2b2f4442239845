// RUN: %dump %s --stage=tiles | FileCheck %s
// RUN: %dump %s --stage=tiles --target=cuda | FileCheck %s

!few = !axle.tensor<f32, r = 2, c = 1000000>
!few_sums = !axle.tensor<f32, r = 2>
!many = !axle.tensor<f32, r = 5000, c = 1000000>
!many_sums = !axle.tensor<f32, r = 5000>
!any = !axle.tensor<f32, r = up_to(5000), c = 1000000>
!any_sums = !axle.tensor<f32, r = up_to(5000)>
module @split {
  // CHECK-LABEL: tile.program "few_rows"
  // CHECK: [[PARTS:%.*]] = tile.temporary
  // CHECK: tile.launch @{{.*}}, [[PARTS]]{{.*}}) tasks<{{[0-9][0-9]+}}>
  // CHECK: tile.launch @{{.*}}, [[PARTS]]
  axle.func "few_rows" {
    %x = axle.input "x" : !few
    %y = axle.reduce sum %x over ["c"] : (!few) -> !few_sums
    axle.output "y" %y : !few_sums
  }

  // CHECK-LABEL: tile.program "many_rows" extents [] workspace<0>
  // CHECK: tile.launch
  // CHECK-NOT: tile.launch
  axle.func "many_rows" {
    %x = axle.input "x" : !many
    %y = axle.reduce sum %x over ["c"] : (!many) -> !many_sums
    axle.output "y" %y : !many_sums
  }

  // CHECK-LABEL: tile.program "chosen_at_the_call"
  // CHECK: scf.if
  // CHECK-COUNT-2: tile.launch
  // CHECK-NEXT: } else {
  // CHECK: tile.launch
  axle.func "chosen_at_the_call" {
    %x = axle.input "x" : !any
    %y = axle.reduce sum %x over ["c"] : (!any) -> !any_sums
    axle.output "y" %y : !any_sums
  }
}

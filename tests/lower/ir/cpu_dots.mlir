// REQUIRES: x86_64
// RUN: %dump %s --cpu=x86-64-v4 --stage=tiles | FileCheck %s
// RUN: %dump %s --cpu=x86-64-v4 --stage=asm | FileCheck %s --check-prefix=ASM

// A fat dot keeps 6 x 64 sums in registers, and its inner loop touches no stack.
// CHECK: tile.multiply_add {{.*}} !tile.tile<f32, m.u = 6, n.r = 16 lanes, n.u = 4>
// ASM: vbroadcastss
// ASM-COUNT-24: vfmadd231ps %zmm{{[0-9]+}}, %zmm{{[0-9]+}}, %zmm

!x = !axle.tensor<f32, m = up_to(512), k = 768>
!w = !axle.tensor<f32, n = 1000, k = 768>
!y = !axle.tensor<f32, m = up_to(512), n = 1000>
module @dots {
  axle.weight "w" : !w

  // The weight was packed when it was loaded, so the fat variant is one kernel with no temporary.
  // CHECK-LABEL: tile.program "weight"
  // CHECK: scf.if
  // CHECK-NOT: tile.temporary
  // CHECK: tile.launch
  // CHECK-NEXT: } else {
  // CHECK: tile.launch
  axle.func "weight" {
    %x = axle.input "x" : !x
    %w = axle.param "w" : !w
    %y = axle.dot %x, %w over ["k"] : (!x, !w) -> !y
    axle.output "y" %y : !y
  }

  // Only the fat variant packs an input.
  // CHECK-LABEL: tile.program "input"
  // CHECK: scf.if
  // CHECK-NEXT: tile.temporary<786432>
  // CHECK-COUNT-2: tile.launch
  // CHECK-NEXT: } else {
  // CHECK-NOT: tile.temporary<786432>
  axle.func "input" {
    %x = axle.input "x" : !x
    %w = axle.input "w" : !w
    %y = axle.dot %x, %w over ["k"] : (!x, !w) -> !y
    axle.output "y" %y : !y
  }
}

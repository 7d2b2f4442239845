// RUN: %dump %s --stage=fused | FileCheck %s

!table = !axle.tensor<f32, v = 300>
!ids = !axle.tensor<i32, i = up_to(300)>
!bytes = !axle.tensor<u8, i = up_to(300)>
!picked = !axle.tensor<f32, i = up_to(300)>
!id = !axle.tensor<i32>
!number = !axle.tensor<f32>
module @checks {
  // The least and the greatest id are found in one loop, once for both gathers, before either reads.
  // CHECK-LABEL: tile.program "unknown_ids"
  // CHECK: [[FAULT:%.*]] = tile.fault
  // CHECK: tile.fold "min"([[ID:%.*]]) over[[[I:%.*]]]
  // CHECK: tile.fold "max"([[ID]]) over[[[I]]]
  // CHECK-COUNT-3: tile.write %{{.*}} to [[FAULT]][{{.*}}] if
  // CHECK-NOT: tile.fold
  // CHECK: tile.map add
  axle.func "unknown_ids" {
    %a = axle.input "a" : !table
    %b = axle.input "b" : !table
    %ids = axle.input "ids" : !ids
    %x = axle.gather %a[%ids] along "v" : (!table, !ids) -> !picked
    %y = axle.gather %b[%ids] along "v" : (!table, !ids) -> !picked
    %z = axle.map add %x, %y : (!picked, !picked) -> !picked
    axle.output "z" %z : !picked
  }

  // CHECK-LABEL: tile.program "proved_ids"
  // CHECK-NOT: tile.fault
  axle.func "proved_ids" {
    %table = axle.input "table" : !table
    %bytes = axle.input "bytes" : !bytes
    %iota = axle.iota : !ids
    %best = axle.reduce argmax %table over ["v"] : (!table) -> !id
    %wide = axle.map cast %bytes : (!bytes) -> !ids
    %last = axle.full(299) : !id
    %a = axle.gather %table[%iota] along "v" : (!table, !ids) -> !picked
    %b = axle.gather %table[%best] along "v" : (!table, !id) -> !number
    %c = axle.gather %table[%wide] along "v" : (!table, !ids) -> !picked
    %d = axle.gather %table[%last] along "v" : (!table, !id) -> !number
    axle.output "a" %a : !picked
    axle.output "b" %b : !number
    axle.output "c" %c : !picked
    axle.output "d" %d : !number
  }

  // CHECK-LABEL: tile.program "constant_divisor"
  // CHECK-NOT: tile.fault
  axle.func "constant_divisor" {
    %x = axle.input "x" : !ids
    %seven = axle.full(7) : !ids
    %y = axle.map remainder %x, %seven : (!ids, !ids) -> !ids
    axle.output "y" %y : !ids
  }

  // CHECK-LABEL: tile.program "unknown_divisor"
  // CHECK: tile.fault
  axle.func "unknown_divisor" {
    %x = axle.input "x" : !ids
    %y = axle.map divide %x, %x : (!ids, !ids) -> !ids
    axle.output "y" %y : !ids
  }
}

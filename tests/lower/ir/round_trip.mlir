// Every op prints, parses back to the same text, and keeps its names and source line.
// RUN: %dump %s > %t.mlir
// RUN: %dump %t.mlir | diff - %t.mlir
// RUN: FileCheck %s < %t.mlir

// CHECK-DAG: !f32_batch_next = !axle.tensor<f32, batch = up_to(64), next = 4>
// CHECK-DAG: !f32_key_next = !axle.tensor<f32, key = up_to(batch, 64), next = 4>
!table = !axle.tensor<f32, vocab = 2, next = 4>
!ids = !axle.tensor<i32, batch = up_to(64)>
!rows = !axle.tensor<f32, batch = up_to(64), next = 4>
!keys = !axle.tensor<f32, key = up_to(batch, 64), next = 4>
!turned = !axle.tensor<f32, next = 4, key = up_to(batch, 64)>
!next = !axle.tensor<f32, next = 4>
!bytes = !axle.tensor<u8, next = 4>
!count = !axle.tensor<i32>
!halves = !axle.tensor<f32, high = 2, low = 2>
!flat = !axle.tensor<f32, flat = 4 * up_to(batch, 64)>
!pair = !axle.tensor<f32, next = 2>
!scores = !axle.tensor<f64, batch = up_to(64)>
module @every_op {
  // CHECK: axle.weight "a \22quoted\22\0Aname"
  axle.weight "a \"quoted\"\nname" : !table
  axle.func "forward" {
    %table = axle.param "a \"quoted\"\nname" : !table
    %ids = axle.input "ids" : !ids
    // CHECK: axle.composite "embedding"
    %rows = axle.composite "embedding"(%table, %ids) {
      // CHECK-NEXT: axle.gather %{{.*}} along "vocab" {{.*}} loc([[LINE:#loc[0-9]+]])
      %0 = axle.gather %table[%ids] along "vocab" : (!table, !ids) -> !rows loc("model.cc":12:3)
      axle.yield %0 : !rows
    } : (!table, !ids) -> !rows
    %keys = axle.rename %rows : (!rows) -> !keys
    %turned = axle.order %keys : (!keys) -> !turned
    // CHECK: axle.reduce max %{{.*}} over ["key"]
    %top = axle.reduce max %turned over ["key"] : (!turned) -> !next
    // CHECK: axle.full(0xFFF0000000000000 : f64)
    %lowest = axle.full(0xFFF0000000000000 : f64) : !next
    %either = axle.map maximum %top, %lowest : (!next, !next) -> !next
    %wide = axle.broadcast %either : (!next) -> !turned
    // CHECK: axle.constant "\00\01\FEA"
    %bytes = axle.constant "\00\01\FE\41" : !bytes
    %iota = axle.iota : !ids
    // CHECK: axle.extent<up_to(batch, 64)>
    %count = axle.extent<up_to(batch, 64)> : !count
    // CHECK: axle.dot %{{.*}}, %{{.*}} over ["next"]
    %scores = axle.dot %rows, %top over ["next"] : (!rows, !next) -> !scores
    // CHECK: axle.split %{{.*}}, "next" = ["high", "low"]
    %halves = axle.split %top, "next" = ["high", "low"] : (!next) -> !halves
    // CHECK: axle.merge %{{.*}}, "flat" = ["next", "batch"]
    %flat = axle.merge %rows, "flat" = ["next", "batch"] : (!rows) -> !flat
    // CHECK: axle.slice %{{.*}} from %{{.*}} along "next"
    %pair = axle.slice %top from %count along "next" : (!next, !count) -> !pair
    axle.output "wide" %wide : !turned
    axle.output "bytes" %bytes : !bytes
    axle.output "iota" %iota : !ids
    axle.output "count" %count : !count
  }
}
// CHECK: [[LINE]] = loc("model.cc":12:3)

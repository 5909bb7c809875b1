// RUN: kiln-opt %s --kiln-remove-dead-code | FileCheck %s

// CHECK-LABEL: @unused
// CHECK-NOT: kiln.arange
// CHECK-NOT: arith.muli
// CHECK: kiln.store
func.func @unused(%x: !kiln.ptr<i64>, %n: i64) {
  %lanes = kiln.arange 0 : tensor<64xi64>
  %squares = arith.muli %lanes, %lanes : tensor<64xi64>
  kiln.store %x, %n : !kiln.ptr<i64>
  return
}

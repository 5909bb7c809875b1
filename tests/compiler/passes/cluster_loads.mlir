// RUN: kiln-opt %s --kiln-cluster-loads | FileCheck %s

// CHECK-LABEL: @independent
// CHECK-NEXT: kiln.load %arg0
// CHECK-NEXT: %[[NEXT:.*]] = kiln.add_pointer
// CHECK-NEXT: kiln.load %[[NEXT]]
// CHECK-NEXT: arith.muli
func.func @independent(%x: !kiln.ptr<i64>, %n: i64) {
  %a = kiln.load %x : !kiln.ptr<i64>
  %square = arith.muli %a, %a : i64
  %next = kiln.add_pointer %x, %n : !kiln.ptr<i64>
  %b = kiln.load %next : !kiln.ptr<i64>
  return
}

// CHECK-LABEL: @dependent_or_after_a_store
// CHECK-NEXT: kiln.load
// CHECK-NEXT: kiln.add_pointer
// CHECK-NEXT: kiln.load
// CHECK-NEXT: kiln.store
// CHECK-NEXT: kiln.load
func.func @dependent_or_after_a_store(%x: !kiln.ptr<i64>, %y: !kiln.ptr<i64>) {
  %a = kiln.load %x : !kiln.ptr<i64>
  %p = kiln.add_pointer %x, %a : !kiln.ptr<i64>
  %b = kiln.load %p : !kiln.ptr<i64>
  kiln.store %y, %b : !kiln.ptr<i64>
  %c = kiln.load %x : !kiln.ptr<i64>
  return
}

// CHECK-LABEL: @too_large_to_hold
// CHECK-NEXT: kiln.load
// CHECK-NEXT: arith.negf
// CHECK-NEXT: kiln.load
func.func @too_large_to_hold(%x: tensor<16384x!kiln.ptr<f32>>) {
  %a = kiln.load %x : tensor<16384x!kiln.ptr<f32>>
  %b = arith.negf %a : tensor<16384xf32>
  %c = kiln.load %x : tensor<16384x!kiln.ptr<f32>>
  return
}

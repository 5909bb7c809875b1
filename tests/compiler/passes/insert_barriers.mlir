// RUN: kiln-opt %s --kiln-assign-layouts --kiln-insert-barriers | FileCheck %s

!index = tensor<128xi64>
!pointers = tensor<128x!kiln.ptr<f32>>

// CHECK-LABEL: @each_address_stays_with_one_thread
// CHECK-NOT: kiln.barrier
func.func @each_address_stays_with_one_thread(%x: !kiln.ptr<f32>, %y: !kiln.ptr<f32>) {
  %lanes = kiln.arange 0 : !index
  %xb = kiln.broadcast %x : !kiln.ptr<f32> -> !pointers
  %yb = kiln.broadcast %y : !kiln.ptr<f32> -> !pointers
  %xs = kiln.add_pointer %xb, %lanes : !pointers
  %ys = kiln.add_pointer %yb, %lanes : !pointers
  %v = kiln.load %xs : !pointers
  kiln.store %ys, %v : !pointers
  %w = kiln.load %xs : !pointers
  return
}

// The two pointers may be identical. Two reads need no barrier between them.
// CHECK-LABEL: @shifted
// CHECK: kiln.load
// CHECK-NEXT: kiln.load
// CHECK-NEXT: kiln.barrier
// CHECK-NEXT: arith.addf
// CHECK-NEXT: kiln.store
func.func @shifted(%x: !kiln.ptr<f32>, %y: !kiln.ptr<f32>) {
  %lanes = kiln.arange 0 : !index
  %next = kiln.arange 1 : !index
  %xb = kiln.broadcast %x : !kiln.ptr<f32> -> !pointers
  %yb = kiln.broadcast %y : !kiln.ptr<f32> -> !pointers
  %xs = kiln.add_pointer %xb, %next : !pointers
  %ys = kiln.add_pointer %yb, %lanes : !pointers
  %v = kiln.load %xs : !pointers
  %w = kiln.load %ys : !pointers
  %sum = arith.addf %v, %w : tensor<128xf32>
  kiln.store %ys, %sum : !pointers
  return
}

// Every thread reads a scalar, and one writes it.
// CHECK-LABEL: @scalar
// CHECK-NEXT: kiln.load
// CHECK-NEXT: kiln.barrier
// CHECK-NEXT: kiln.store
// CHECK-NEXT: kiln.barrier
// CHECK-NEXT: kiln.load
func.func @scalar(%x: !kiln.ptr<f32>) {
  %v = kiln.load %x : !kiln.ptr<f32>
  kiln.store %x, %v : !kiln.ptr<f32>
  %w = kiln.load %x : !kiln.ptr<f32>
  return
}

// RUN: kiln-opt %s --kiln-fuse-multiply-add | FileCheck %s

// CHECK-LABEL: @fused
func.func @fused(%a: f32, %b: f32, %c: f32) -> (f32, f32) {
  // CHECK-NEXT: %[[C:.*]] = arith.negf %arg2
  // CHECK-NEXT: math.fma %arg0, %arg1, %[[C]]
  %p = arith.mulf %a, %b : f32
  %x = arith.subf %p, %c : f32
  // CHECK-NEXT: %[[B:.*]] = arith.negf %arg1
  // CHECK-NEXT: math.fma %[[B]], %arg2, %arg0
  %q = arith.mulf %b, %c : f32
  %y = arith.subf %a, %q : f32
  return %x, %y : f32, f32
}

// A product with another use is one number, so that p - p stays 0.
// CHECK-LABEL: @shared_product
// CHECK-NOT: math.fma
func.func @shared_product(%a: f32, %b: f32) -> f32 {
  %p = arith.mulf %a, %b : f32
  %x = arith.subf %p, %p : f32
  return %x : f32
}

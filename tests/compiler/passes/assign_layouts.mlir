// RUN: kiln-opt %s --kiln-assign-layouts --split-input-file --verify-diagnostics | FileCheck %s

// Each access chooses for its own group, and the offsets are computed for both.
// CHECK-DAG: #[[VECTORS:.*]] = #kiln.layout<register = {{\[}}[1], [2], [4]], lane = {{\[}}[8], [16], [32], [64], [128]], warp = {{\[}}[256], [512]]>
// CHECK-DAG: #[[SCALARS:.*]] = #kiln.layout<register = {{\[}}[32], [64], [128]], lane = {{\[}}[1], [2], [4], [8], [16]], warp = {{\[}}[256], [512]]>
// CHECK-COUNT-2: kiln.arange
// CHECK: kiln.load {{.*}}#[[VECTORS]]>
// CHECK: arith.negf {{.*}}#[[VECTORS]]>
// CHECK: kiln.load {{.*}}#[[SCALARS]]>
!pointers = tensor<1024x!kiln.ptr<f16>>
func.func @two_groups(%aligned: !kiln.ptr<f16> {kiln.divisibility = 16 : i32}, %any: !kiln.ptr<f16>) {
  %lanes = kiln.arange 0 : tensor<1024xi64>
  %a = kiln.broadcast %aligned : !kiln.ptr<f16> -> !pointers
  %as = kiln.add_pointer %a, %lanes : !pointers
  %x = kiln.load %as : !pointers
  %y = arith.negf %x : tensor<1024xf16>
  %b = kiln.broadcast %any : !kiln.ptr<f16> -> !pointers
  %bs = kiln.add_pointer %b, %lanes : !pointers
  %z = kiln.load %bs : !pointers
  return
}

// -----

// CHECK: #kiln.layout<register = [], lane = {{\[}}[1], [2], [4], [0], [0]], warp = {{\[}}[0], [0]]>
func.func @smaller_than_a_warp() {
  %lanes = kiln.arange 0 : tensor<8xi64>
  %x = arith.sitofp %lanes : tensor<8xi64> to tensor<8xf32>
  return
}

// -----

func.func @too_large() {
  // expected-error @+1 {{gives each thread 2048, but the limit is 1024}}
  %lanes = kiln.arange 0 : tensor<262144xi64>
  return
}

// -----

// A layout passes through a transposition and a reduction for nothing. The one conversion is where
// the load and the store want different ones.
// CHECK-LABEL: @transposes
// CHECK: kiln.load
// CHECK: kiln.convert_layout
// CHECK-NOT: kiln.convert_layout
!flat = tensor<4096x!kiln.ptr<f32>>
!square = tensor<64x64x!kiln.ptr<f32>>
func.func @transposes(%x: !kiln.ptr<f32> {kiln.divisibility = 16 : i32}) {
  %lanes = kiln.arange 0 : tensor<4096xi64>
  %base = kiln.broadcast %x : !kiln.ptr<f32> -> !flat
  %flat = kiln.add_pointer %base, %lanes : !flat
  %pointers = kiln.reshape %flat : !flat -> !square
  %tile = kiln.load %pointers : !square
  %turned = kiln.permute %tile {dims = array<i64: 1, 0>} : tensor<64x64xf32> -> tensor<64x64xf32>
  %sums = kiln.reduce %turned {axis = 1 : i32} : (tensor<64x64xf32>) -> tensor<64xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    kiln.yield %c : f32
  }
  %column = kiln.reshape %sums : tensor<64xf32> -> tensor<64x1xf32>
  %wide = kiln.broadcast %column : tensor<64x1xf32> -> tensor<64x64xf32>
  %shares = arith.divf %turned, %wide : tensor<64x64xf32>
  kiln.store %pointers, %shares : !square
  return
}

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

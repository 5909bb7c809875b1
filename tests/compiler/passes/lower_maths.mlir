// RUN: kiln-opt %s --kiln-lower-maths | FileCheck %s

// CHECK-LABEL: @gpu
// CHECK: llvm.call @__nv_expf(%arg0)
// CHECK: llvm.call @__nv_fmod(%arg1, %arg1)
// CHECK: ex2.approx.ftz.f32
// CHECK: math.sqrt
// CHECK: div.full.f32
// CHECK: llvm.maximumnum
module attributes {kiln.target = "sm_80"} {
  llvm.func @gpu(%x: f32, %y: f64) {
    %0 = math.exp %x : f32
    %1 = arith.remf %y, %y : f64
    %2 = math.exp %x fastmath<afn> : f32
    %3 = math.sqrt %x : f32
    %4 = arith.divf %x, %x fastmath<afn> : f32
    %5 = arith.maxnumf %x, %x : f32
    llvm.return
  }
}

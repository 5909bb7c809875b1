// RUN: kiln-opt %s --kiln-assign-layouts --kiln-insert-barriers | FileCheck %s
// RUN: kiln-opt %s --kiln-assign-layouts --kiln-distribute | FileCheck %s --check-prefix=THREAD

!index = tensor<512xi64>
!floats = tensor<512xf32>
!pointers = tensor<512x!kiln.ptr<f32>>

// The load in the body decides the layout of what the loop carries.
// CHECK: #[[VECTORS:layout[0-9]*]] = #kiln.layout<register = {{\[}}[1], [2]],
// CHECK-LABEL: @accumulates
// CHECK: scf.for {{.*}} -> (tensor<512xf32, #[[VECTORS]]>)
// CHECK-NOT: kiln.barrier
// CHECK: return
// THREAD-LABEL: @accumulates
// THREAD: scf.for {{.*}} -> (f32, f32, f32, f32)
// THREAD-COUNT-5: shfl.sync.bfly
// THREAD: llvm.store {{.*}} !llvm.ptr<3>
module attributes {kiln.target = "sm_80"} {
func.func @accumulates(%x: !kiln.ptr<f32> {kiln.divisibility = 16 : i32}, %n: i64) -> () {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = kiln.broadcast %zero : f32 -> !floats
  %lanes = kiln.arange 0 : !index
  %base = kiln.broadcast %x : !kiln.ptr<f32> -> !pointers
  %pointers = kiln.add_pointer %base, %lanes : !pointers
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zeros) -> (!floats) : i64 {
    %v = kiln.load %pointers : !pointers
    %next = arith.addf %sum, %v : !floats
    scf.yield %next : !floats
  }
  %scalar = kiln.reduce %total {axis = 0 : i32} : (!floats) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    kiln.yield %c : f32
  }
  return
}

// Within a round each address stays with its thread, but the next round's are others.
// CHECK-LABEL: @slides
// CHECK: scf.for
// CHECK-NEXT: kiln.barrier
// CHECK-NOT: kiln.barrier
func.func @slides(%x: !kiln.ptr<f32>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    %start = kiln.add_pointer %x, %i : !kiln.ptr<f32>
    %lanes = kiln.arange 0 : !index
    %base = kiln.broadcast %start : !kiln.ptr<f32> -> !pointers
    %pointers = kiln.add_pointer %base, %lanes : !pointers
    %v = kiln.load %pointers : !pointers
    kiln.store %pointers, %v : !pointers
  }
  return
}
}

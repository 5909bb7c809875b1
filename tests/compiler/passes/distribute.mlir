// RUN: kiln-opt %s --kiln-assign-layouts --kiln-distribute | FileCheck %s

!index = tensor<512xi64>
!pointers = tensor<512x!kiln.ptr<f32>>

module attributes {kiln.target = "sm_90"} {
  // Both vectors are in flight before the one branch that serves a partly live vector.
  // CHECK-LABEL: llvm.func ptx_kernelcc @any_size
  // CHECK: prefetch.global.L2
  // CHECK: griddepcontrol.wait
  // CHECK-NEXT: dynamic_smem_size
  // CHECK: @$0 griddepcontrol.launch_dependents
  // CHECK: ld.global.v4.b32
  // CHECK-NOT: scf.if
  // CHECK: ld.global.v4.b32
  // CHECK: scf.if
  // CHECK-COUNT-8: ld.global.b32
  // CHECK: st.global.v4.b32
  // CHECK: scf.if
  // CHECK-COUNT-4: st.global.b32
  func.func @any_size(%x: !kiln.ptr<f32> {kiln.divisibility = 16 : i32},
                      %y: !kiln.ptr<f32> {kiln.divisibility = 16 : i32}, %n: i64) {
    %lanes = kiln.arange 0 : !index
    %ns = kiln.broadcast %n : i64 -> !index
    %mask = arith.cmpi slt, %lanes, %ns : !index
    %zero = arith.constant 0.0 : f32
    %other = kiln.broadcast %zero : f32 -> tensor<512xf32>
    %xb = kiln.broadcast %x : !kiln.ptr<f32> -> !pointers
    %yb = kiln.broadcast %y : !kiln.ptr<f32> -> !pointers
    %xs = kiln.add_pointer %xb, %lanes : !pointers
    %ys = kiln.add_pointer %yb, %lanes : !pointers
    %a = kiln.load %xs, %mask, %other : !pointers
    %b = kiln.load %ys, %mask, %other : !pointers
    %sum = arith.addf %a, %b : tensor<512xf32>
    kiln.store %ys, %sum, %mask : !pointers
    return
  }

  // CHECK-LABEL: @whole_vectors
  // CHECK: @$4 st.global.v4.b32
  // CHECK-NEXT: llvm.return
  func.func @whole_vectors(%y: !kiln.ptr<f32> {kiln.divisibility = 16 : i32},
                           %n: i64 {kiln.divisibility = 16 : i32}, %value: f32) {
    %lanes = kiln.arange 0 : !index
    %ns = kiln.broadcast %n : i64 -> !index
    %mask = arith.cmpi slt, %lanes, %ns : !index
    %values = kiln.broadcast %value : f32 -> tensor<512xf32>
    %yb = kiln.broadcast %y : !kiln.ptr<f32> -> !pointers
    %ys = kiln.add_pointer %yb, %lanes : !pointers
    kiln.store %ys, %values, %mask : !pointers
    return
  }

  // CHECK-LABEL: @alignment_known_at_run_time
  // CHECK: llvm.ptrtoint
  // CHECK: ld.global.v4.b32
  // CHECK: scf.if
  // CHECK: "st.global.v4.b32
  // CHECK-NEXT: llvm.return
  func.func @alignment_known_at_run_time(%x: !kiln.ptr<f32>,
                                         %y: !kiln.ptr<f32> {kiln.divisibility = 16 : i32}) {
    %lanes = kiln.arange 0 : !index
    %xb = kiln.broadcast %x : !kiln.ptr<f32> -> !pointers
    %yb = kiln.broadcast %y : !kiln.ptr<f32> -> !pointers
    %xs = kiln.add_pointer %xb, %lanes : !pointers
    %ys = kiln.add_pointer %yb, %lanes : !pointers
    %v = kiln.load %xs : !pointers
    kiln.store %ys, %v : !pointers
    return
  }
}

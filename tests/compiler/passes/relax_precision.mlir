// RUN: kiln-opt %s --kiln-relax-precision | FileCheck %s

// CHECK-LABEL: @only_rounded
// CHECK: math.exp {{.*}}afn
// CHECK: arith.divf {{.*}}afn
// CHECK: math.tanh {{.*}}afn
func.func @only_rounded(%x: f32, %y: !kiln.ptr<bf16>) {
  %e = math.exp %x : f32
  %q = arith.divf %e, %x : f32
  %t = math.tanh %q : f32
  %n = kiln.narrow %t : f32 to bf16
  kiln.store %y, %n : !kiln.ptr<bf16>
  return
}

// A wider store, a comparison and FastMath(false) each keep a value accurate.
// CHECK-LABEL: @seen
// CHECK-NOT: afn
func.func @seen(%x: f32, %y: !kiln.ptr<bf16>, %z: !kiln.ptr<f32>) {
  %stored = math.exp %x : f32
  kiln.store %z, %stored : !kiln.ptr<f32>
  %compared = math.erf %x : f32
  %less = arith.cmpf olt, %compared, %x : f32
  %forbidden = math.tanh %x {kiln.exact} : f32
  %chosen = arith.select %less, %stored, %forbidden : f32
  %n = kiln.narrow %chosen : f32 to bf16
  kiln.store %y, %n : !kiln.ptr<bf16>
  return
}

// A difference shows the error of a quotient and of a sine, and a sine shows that of a large angle.
// CHECK-LABEL: @amplified
// CHECK: arith.divf %arg0, %arg1 : f32
// CHECK: math.exp %arg0 : f32
// CHECK: math.sin %{{[0-9]+}} : f32
// CHECK-NOT: afn
func.func @amplified(%x: f32, %s: f32, %y: !kiln.ptr<f16>) {
  %q = arith.divf %x, %s : f32
  %angle = math.exp %x : f32
  %sine = math.sin %angle : f32
  %d = arith.subf %q, %sine : f32
  %n = kiln.narrow %d : f32 to f16
  kiln.store %y, %n : !kiln.ptr<f16>
  return
}

// CHECK-LABEL: @rounded_midway
// CHECK-NOT: afn
func.func @rounded_midway(%x: f32, %s: f32, %y: !kiln.ptr<f16>) {
  %q = arith.divf %x, %s : f32
  %small = kiln.narrow %q : f32 to f8E4M3FN
  %back = arith.extf %small : f8E4M3FN to f32
  %scaled = arith.mulf %back, %s : f32
  %n = kiln.narrow %scaled : f32 to f16
  kiln.store %y, %n : !kiln.ptr<f16>
  return
}

// CHECK-LABEL: @carried
// CHECK: math.exp {{.*}}afn
// CHECK: math.tanh %arg0 : f32
func.func @carried(%x: f32, %count: i64, %y: !kiln.ptr<f16>) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %total = scf.for %i = %zero to %count step %one iter_args(%sum = %x) -> f32 : i64 {
    %e = math.exp %x : f32
    %t = math.tanh %x : f32
    %product = arith.mulf %sum, %t : f32
    %next = arith.addf %product, %e : f32
    scf.yield %next : f32
  }
  %n = kiln.narrow %total : f32 to f16
  kiln.store %y, %n : !kiln.ptr<f16>
  return
}

// The first iteration's exp is only rounded, but the next one compares it.
// CHECK-LABEL: @seen_in_the_next_iteration
// CHECK-NOT: afn
func.func @seen_in_the_next_iteration(%x: f32, %count: i64, %y: !kiln.ptr<f16>, %z: !kiln.ptr<i1>) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %last = scf.for %i = %zero to %count step %one iter_args(%before = %x) -> f32 : i64 {
    %less = arith.cmpf olt, %before, %x : f32
    kiln.store %z, %less : !kiln.ptr<i1>
    %e = math.exp %x : f32
    scf.yield %e : f32
  }
  %n = kiln.narrow %last : f32 to f16
  kiln.store %y, %n : !kiln.ptr<f16>
  return
}

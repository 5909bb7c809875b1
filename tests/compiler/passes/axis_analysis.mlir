// RUN: kiln-opt %s --kiln-print-axes | FileCheck %s

!index = tensor<128xi64>

// CHECK-LABEL: @offsets_and_masks
func.func @offsets_and_masks(%x: !kiln.ptr<f16> {kiln.divisibility = 16 : i32},
                             %n: i64, %width: i64 {kiln.divisibility = 16 : i32}) {
  %size = arith.constant 128 : i64
  %id = kiln.program_id 0
  %start = arith.muli %id, %size : i64
  %starts = kiln.broadcast %start : i64 -> !index
  %lanes = kiln.arange 0 : !index
  // CHECK: arith.addi {{.*}}"contiguity 128, divisibility 128, constancy 1"
  %offsets = arith.addi %starts, %lanes : !index
  %base = kiln.broadcast %x : !kiln.ptr<f16> -> tensor<128x!kiln.ptr<f16>>
  // CHECK: kiln.add_pointer {{.*}}"contiguity 128, divisibility 16, constancy 1"
  %pointers = kiln.add_pointer %base, %offsets : tensor<128x!kiln.ptr<f16>>
  // CHECK: kiln.pointer_cast {{.*}}"contiguity 1, divisibility 2, constancy 1"
  %bytes = kiln.pointer_cast %pointers : tensor<128x!kiln.ptr<f16>> to tensor<128x!kiln.ptr<i8>>
  %ns = kiln.broadcast %n : i64 -> !index
  // CHECK: kiln.add_pointer {{.*}}"contiguity 128, divisibility 2, constancy 1"
  %moved = kiln.add_pointer %pointers, %ns : tensor<128x!kiln.ptr<f16>>
  // CHECK: arith.subi {{.*}}"contiguity 1, divisibility 1, constancy 1"
  %reversed = arith.subi %starts, %lanes : !index

  %widths = kiln.broadcast %width : i64 -> !index
  // CHECK: arith.cmpi slt{{.*}} constancy 1"
  %any_size = arith.cmpi slt, %offsets, %ns : !index
  // CHECK: arith.cmpi slt{{.*}} constancy 16"
  %below = arith.cmpi slt, %offsets, %widths : !index
  // CHECK: arith.cmpi sle{{.*}} constancy 1"
  %up_to = arith.cmpi sle, %offsets, %widths : !index
  return
}

// CHECK-LABEL: @division_needs_no_sign
func.func @division_needs_no_sign() {
  %eight = arith.constant 8 : i64
  %eights = kiln.broadcast %eight : i64 -> !index
  %positive = kiln.arange 0 : !index
  %negative = kiln.arange -64 : !index
  // CHECK: arith.divsi {{.*}} constancy 8"
  %a = arith.divsi %positive, %eights : !index
  // CHECK: arith.remsi {{.*}}"contiguity 8, divisibility 8,
  %b = arith.remsi %positive, %eights : !index
  // CHECK: arith.divsi {{.*}} constancy 1"
  %c = arith.divsi %negative, %eights : !index
  // CHECK: arith.remsi {{.*}}"contiguity 1, divisibility 1,
  %d = arith.remsi %negative, %eights : !index
  return
}

// CHECK-LABEL: @extending_what_may_have_wrapped
func.func @extending_what_may_have_wrapped() {
  %lanes = kiln.arange 120 : !index
  // CHECK: arith.trunci {{.*}}"contiguity 128,
  %narrow = arith.trunci %lanes : !index to tensor<128xi8>
  // CHECK: arith.extsi {{.*}}"contiguity 8, divisibility 8,
  %wide = arith.extsi %narrow : tensor<128xi8> to !index
  return
}

// CHECK-LABEL: @through_a_loop
func.func @through_a_loop(%n: i64) {
  %four = arith.constant 4 : i64
  %lanes = kiln.arange 0 : !index
  %fours = kiln.broadcast %four : i64 -> !index
  // CHECK: scf.yield
  // CHECK-NEXT: "contiguity 128, divisibility 4, constancy 1"
  %last = scf.for %i = %four to %n step %four iter_args(%offsets = %lanes) -> !index : i64 {
    %next = arith.addi %offsets, %fours : !index
    scf.yield %next : !index
  }
  return
}

// A quotient stands still between multiples of its divisor, if neither operand is negative.
// CHECK-LABEL: @divisions
func.func @divisions(%natural: i64 {kiln.divisibility = 8 : i32, kiln.narrow = true},
                     %signed: i64 {kiln.divisibility = 8 : i32, kiln.narrow = false}) {
  %lanes = kiln.arange 0 : !index
  %naturals = kiln.broadcast %natural : i64 -> !index
  %signeds = kiln.broadcast %signed : i64 -> !index
  // CHECK: kiln.divide {{.*}} constancy 8"
  %quotient = kiln.divide %lanes, %naturals : !index
  // CHECK: kiln.divide {{.*}} by {{.*}}"contiguity 8, divisibility 8, constancy 1"
  %remainder = kiln.divide %lanes, %naturals by %signeds, %signeds {isRemainder} : !index
  %shifted = arith.addi %lanes, %signeds : !index
  // CHECK: kiln.divide {{.*}} constancy 1"
  %toward_zero = kiln.divide %shifted, %naturals : !index
  return
}

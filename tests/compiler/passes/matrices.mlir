// RUN: sed s/ARCH/sm_75/ %s | kiln-opt --kiln-plan-dots --kiln-pipeline-loads | FileCheck %s --check-prefix=FMA
// RUN: sed s/ARCH/sm_80/ %s | kiln-opt --kiln-plan-dots | FileCheck %s --check-prefix=PLAN
// RUN: sed s/ARCH/sm_80/ %s | kiln-opt --kiln-plan-dots --kiln-pipeline-loads | kiln-opt | FileCheck %s --check-prefix=THREADS
// RUN: sed s/ARCH/sm_90/ %s | kiln-opt --kiln-plan-dots --kiln-pipeline-loads | kiln-opt | FileCheck %s --check-prefix=TMA

!index = tensor<64x64xi64>
!halves = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!pointers = tensor<64x64x!kiln.ptr<f16>>

// A tile times its own transpose is in shared memory once.
// PLAN: %[[TILE:.*]] = kiln.share {{.*}} -> !kiln.shared<64, 64, f16, false>
// PLAN-NEXT: %[[FLIPPED:.*]] = kiln.transpose_shared %[[TILE]] {{.*}} -> !kiln.shared<64, 64, f16, true>
// PLAN-NEXT: kiln.dot %[[TILE]], %[[FLIPPED]], {{.*}} unit = #kiln.unit<mma>

// FMA-NOT: kiln.ring
// FMA: kiln.load
// FMA: unit = #kiln.unit<fma>

// THREADS: kiln.ring 4
// THREADS: scf.for {{.*}} to %c3_i64
// THREADS: kiln.copy_async
// THREADS: kiln.commit_copies
// THREADS: scf.for
// THREADS-NEXT: kiln.await_copies 2
// THREADS: kiln.copy_async
// THREADS-NOT: kiln.load
// THREADS: kiln.dot

// TMA: kiln.tensor_map {{.*}} {box = array<i32: 64, 64>}
// TMA: kiln.producer {
// TMA: scf.for
// TMA: kiln.reserve {{.*}}, 8192
// TMA: kiln.copy_block
// TMA: kiln.take
// TMA: kiln.dot {{.*}}inFlight{{.*}} unit = #kiln.unit<wgmma>
// TMA: kiln.release
// TMA: kiln.await_dot
// TMA: kiln.release
module attributes {kiln.target = "ARCH"} {
func.func @gram(%x: !kiln.ptr<f16> {kiln.divisibility = 16 : i32}, %rounds: i64, %rows: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c4096 = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = kiln.broadcast %zero : f32 -> !sums
  %lanes = kiln.arange 0 : tensor<4096xi64>
  %square = kiln.reshape %lanes : tensor<4096xi64> -> !index
  %total = scf.for %i = %c0 to %rounds step %c1 iter_args(%sums = %zeros) -> (!sums) : i64 {
    %top = arith.muli %i, %c64 : i64
    %skipped = arith.muli %i, %c4096 : i64
    %first = kiln.add_pointer %x, %skipped : !kiln.ptr<f16>
    %base = kiln.broadcast %first : !kiln.ptr<f16> -> !pointers
    %all = kiln.add_pointer %base, %square : !pointers
    %block = kiln.block %all of %x[%rows, %c64] by[%c64, %c1] at[%top, %c0] : !pointers, !kiln.ptr<f16>
    %tile = kiln.load %block : !pointers
    %flipped = kiln.permute %tile {dims = array<i64: 1, 0>} : !halves -> !halves
    %next = kiln.dot %tile, %flipped, %sums : !halves, !halves -> !sums
    scf.yield %next : !sums
  } {kiln.num_stages = 4 : i32}
  return
}
}

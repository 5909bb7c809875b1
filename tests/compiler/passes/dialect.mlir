// RUN: kiln-opt %s --split-input-file --verify-diagnostics

#half = #kiln.layout<register = [], lane = [[1], [2], [4], [8], [16]], warp = []>
func.func @layout_too_small() {
  // expected-error @+1 {{the layout does not hold each element of the tile}}
  %lanes = kiln.arange 0 : tensor<64xi64, #half>
  return
}

// -----

func.func @broadcast_of_a_tile(%x: tensor<2xf32>) {
  // expected-error @+1 {{repeats only dimensions of extent 1}}
  %y = kiln.broadcast %x : tensor<2xf32> -> tensor<4xf32>
  return
}

// -----

func.func @reshape(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{must keep the number of elements}}
  %y = kiln.reshape %x : tensor<2x4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @permute_twice(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{must name each dimension}}
  %y = kiln.permute %x {dims = array<i64: 1, 1>} : tensor<2x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @permute_shape(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{in the order of}}
  %y = kiln.permute %x {dims = array<i64: 1, 0>} : tensor<2x4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @exchange(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{leads outside the tile}}
  %y = kiln.exchange %x {mask = 8 : i32} : tensor<2x4xf32>
  return
}

// -----

func.func @gather(%x: tensor<2x4xf32>, %i: tensor<4x4xi32>) {
  // expected-error @+1 {{only the extent of its axis}}
  %y = kiln.gather %x[%i] {axis = 1 : i32} : tensor<2x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @reduce_axis(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{has no such axis}}
  %y = kiln.reduce %x {axis = 2 : i32} : (tensor<2x4xf32>) -> tensor<2xf32> {
  ^bb0(%a: f32, %b: f32):
    kiln.yield %a : f32
  }
  return
}

// -----

func.func @reduce_shape(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{without its axis}}
  %y = kiln.reduce %x {axis = 0 : i32} : (tensor<2x4xf32>) -> tensor<2xf32> {
  ^bb0(%a: f32, %b: f32):
    kiln.yield %a : f32
  }
  return
}

// -----

func.func @reduce_combiner(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{needs a combiner}}
  %y = kiln.reduce %x {axis = 1 : i32} : (tensor<2x4xf32>) -> tensor<2xf32> {
  ^bb0(%a: f32):
    kiln.yield %a : f32
  }
  return
}

// -----

func.func @dot(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{M x K and K x N}}
  %y = kiln.dot %x, %x, %x : tensor<2x4xf32>, tensor<2x4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @dot_in_flight(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{only as a wgmma}}
  %y = kiln.dot %x, %x, %x {inFlight, unit = #kiln.unit<mma>} : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

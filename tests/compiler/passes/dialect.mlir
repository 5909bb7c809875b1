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

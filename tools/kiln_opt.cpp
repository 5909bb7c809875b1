// Runs the compiler's passes one by one on MLIR text, as in
//
//   kiln compile relu -D BLOCK_SIZE=1024 --emit mlir | kiln-opt --kiln-distribute
#include "compiler/pipeline.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char** argv) {
  mlir::DialectRegistry registry;
  mlir::kiln::registerDialects(registry);
  mlir::kiln::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Kiln's pass driver\n", registry));
}

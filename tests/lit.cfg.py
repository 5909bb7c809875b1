"""The compiler's passes and the command line, as lit tests. CMake passes the parameters."""

import os
import pathlib
import subprocess

import lit.formats

parameters = lit_config.params
build = pathlib.Path(parameters["build"])

config.name = "kiln"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".mlir", ".test"]
config.excludes = ["inputs", "python"]
config.test_source_root = str(pathlib.Path(__file__).parent)
config.test_exec_root = str(build / "tests/lit")

config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), parameters["llvm_tools"], os.environ["PATH"]]
)
config.environment["KILN_CACHE"] = "0"
# A portable build has its own zstd, zlib and parts of the C++ runtime.
if not parameters["zstd"].endswith(".a"):
    config.available_features.add("system-libraries")
# The conda toolchain has it too, but not MLIR's shared library, which it needs.
probe = ["sh", "-c", "mlir-translate --version"]
if subprocess.run(probe, env=config.environment, capture_output=True, check=False).returncode == 0:
    config.available_features.add("mlir-translate")
config.substitutions += [
    ("%build", str(build)),
    ("%source", str(pathlib.Path(__file__).parents[1])),
    ("%cmake", parameters["cmake"]),
    ("%ptxas", parameters["ptxas"]),
    ("%stand_in", f"env LD_LIBRARY_PATH={build}/stand_in"),
]

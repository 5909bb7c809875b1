"""The wheel, in an environment of its own that has neither PyTorch nor the checkout."""

import os
import pathlib
import subprocess
import sys
import zipfile

import numpy
import pytest

import kiln

SOURCE = pathlib.Path(__file__).parents[2]
BUILD = pathlib.Path(kiln.__file__).parents[2]


@pytest.mark.slow
@pytest.mark.skipif(not (BUILD / "cmake_install.cmake").exists(), reason="it needs a build tree")
def test_the_wheel(tmp_path, mine_source):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    pip = [sys.executable, "-m", "pip", "--quiet"]
    settings = ["cmake.source-dir=tests/python/inputs/prebuilt", f"cmake.define.BUILD={BUILD}"]
    run(
        *pip,
        "wheel",
        "--no-build-isolation",
        "--no-deps",
        SOURCE,
        *[f"--config-settings={s}" for s in settings],
    )
    (wheel,) = tmp_path.glob(f"kiln_kernels-{kiln.__version__}-cp311-abi3-*.whl")
    assert {"kiln/py.typed", "kiln/torch/_library.pyi"} <= set(zipfile.ZipFile(wheel).namelist())

    run(sys.executable, "-m", "venv", "--without-pip", "new")
    run(*pip, "--python", "new/bin/python", "install", "--no-index", wheel)
    assert "silu_mul(" in run("new/bin/kiln", "list")
    (tmp_path / "numpy").symlink_to(pathlib.Path(numpy.__file__).parent)
    script = f"""
import kiln, numpy
print(kiln.ops.relu(numpy.array([-1, 2])), kiln.load("{mine_source}").relu(numpy.array([1])))
print(kiln.cmake_directory())
"""
    results, cmake_directory = run("new/bin/python", "-c", script).splitlines()
    assert results == "[0 2] [101]"

    options = [f"-Dkiln_DIR={cmake_directory}", f"-DSOURCE={SOURCE}/examples/first_kernel.cpp"]
    run("cmake", "-S", SOURCE / "tests/tools/inputs/outside", "-B", "outside", *options)
    run("cmake", "--build", "outside")
    run("outside/first")

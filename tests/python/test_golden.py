"""Golden files, as NumPy and safetensors really read and write them."""

import pathlib
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch

import kiln

SOURCE = pathlib.Path(__file__).parents[1] / "tools/inputs/golden.cpp"
KILN = pathlib.Path(kiln.__file__).parents[2] / "bin/kiln"


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    library = tmp_path_factory.mktemp("golden") / "golden.so"
    subprocess.run([KILN, "build", SOURCE, "-o", library], check=True)

    def run(*options):
        command = [KILN, "check", "--load", library, "--device", "interpreter", *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    return run


def reference(rows=3, width=5, dtype=np.float32):
    x = np.random.default_rng(0).normal(size=(rows, width)).astype(dtype)
    calls = np.arange(rows, dtype=np.int64)
    y = x.astype(np.float64) * 1.5
    return {"x": x, "factor": np.float32(1.5), "y": y, "calls": calls, "calls.after": calls + 1}


def save(folder, arrays, change=np.asarray):
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", change(np.asarray(array)))
    return folder


@pytest.mark.parametrize(
    "change",
    [
        np.asarray,
        lambda array: np.array(array, order="F"),
        lambda array: array.astype(array.dtype.newbyteorder(">")),
        lambda array: array.astype(np.float64),
    ],
)
@pytest.mark.parametrize("rows", [0, 3])
def test_arrays_from_numpy(check, tmp_path, change, rows):
    code, output = check("--golden", save(tmp_path, reference(rows), change))
    assert code == 0, output
    assert f"rows={rows},width=5,dtype=f32" in output


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions_of_npy(check, tmp_path, version):
    arrays = reference(dtype=np.float16)
    with (save(tmp_path, arrays) / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, arrays["x"], version)
    code, output = check("--golden", tmp_path)
    assert code == 0 and "dtype=f16" in output


def test_tensors_from_pytorch(check, tmp_path):
    tensors = {name: torch.tensor(array) for name, array in reference().items()}
    tensors["x"] = tensors["x"].bfloat16()
    tensors["y"] = tensors["x"] * 1.5
    path = tmp_path / "golden.safetensors"
    safetensors.torch.save_file(tensors, path, {"format": "pt"})
    code, output = check("--golden", path)
    assert code == 0 and "dtype=bf16" in output

    tensors["y"][2, 1] += 1
    safetensors.torch.save_file(tensors, path)
    code, output = check("--golden", path)
    assert code == 1 and "[2, 1] of 'y'" in output
    assert check("--golden", path, "--absolute", "2")[0] == 0


@pytest.mark.parametrize("name", ["folder", "golden.safetensors"])
@pytest.mark.parametrize("rows", [0, 4])
def test_recorded_files_open_elsewhere(check, tmp_path, name, rows):
    path = tmp_path / name
    assert check("--record", path, "--dtype", "bf16", "-D", f"rows={rows},width=7")[0] == 0
    if path.is_dir():
        tensors = {file.stem: torch.tensor(np.load(file)) for file in path.glob("*.npy")}
    else:
        tensors = safetensors.torch.load_file(path)
    assert tensors["x"].shape == (rows, 7) and tensors["factor"].shape == ()
    want = tensors["x"].float() * tensors["factor"]
    assert torch.equal(tensors["y"].bfloat16(), want.bfloat16())
    assert torch.equal(tensors["calls.after"], tensors["calls"] + 1)
    code, output = check("--golden", path)
    assert code == 0 and "dtype=bf16" in output


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"y": np.zeros((3, 4))}, "'y' has the shape [3, 4]"),
        ({"calls": np.full(3, 2**60), "calls.after": np.full(3, 2**60 + 2)}, f"is {2**60 + 1}"),
        ({"factor": np.float64(0.1)}, "does not hold its values"),
        ({"x": np.zeros((3, 5), np.complex64)}, "no dtype for '<c8'"),
        ({"x": np.zeros(3, [("a", "f4")])}, "plain array"),
    ],
)
def test_unsuitable_arrays_are_named(check, tmp_path, changed, message):
    code, output = check("--golden", save(tmp_path, reference() | changed))
    assert code == 1 and message in output and str(tmp_path) in output


@pytest.mark.parametrize("name", ["folder", "golden.safetensors"])
def test_damaged_files_are_named(check, tmp_path, name):
    path = tmp_path / name
    check("--record", path, "-D", "rows=2,width=3")
    file = path / "x.npy" if path.is_dir() else path
    whole = file.read_bytes()
    cuts = [whole[:length] for length in (0, 5, 11, 40, len(whole) - 1)]
    for damaged in [*cuts, whole.replace(b"shape", b"shope"), whole.replace(b"2,", b"9,")]:
        file.write_bytes(damaged)
        code, output = check("--golden", path)
        assert code == 1 and f"could not read {file}" in output

"""A user's own formulas and kernels."""

import os
import subprocess
import sys

import pytest
import torch
from references import assert_matches

import kiln.torch


def kiln_command(*arguments):
    subprocess.run([sys.executable, "-m", "kiln", *arguments], check=True)


def test_a_formula_has_the_standing_of_the_librarys(mine, device):
    pair = [torch.randn(5, 7, device=device, dtype=torch.float64, requires_grad=True) for _ in "gu"]
    for function in (
        mine.tanh_gate,
        mine.nn.TanhGate(),
        mine.ops.tanh_gate,
        torch.ops.kiln.tanh_gate,
    ):
        assert_matches(function, lambda g, u: g.tanh() * u, pair)
    assert torch.autograd.gradgradcheck(mine.tanh_gate, pair, fast_mode=True)
    g, u = (tensor.detach() for tensor in pair)
    assert torch.equal(mine.tanh_gate(g, u), mine.tanh_gate_(g, u))


@pytest.mark.slow
def test_opcheck(mine, device):
    x, y = (torch.randn(5, 7, device=device, requires_grad=True) for _ in "xy")
    torch.library.opcheck(mine.ops.combine.default, (x, 2.0, y[0].detach(), "multiply", 3))
    torch.library.opcheck(mine.ops.sin_cos_sign.default, (x,))


def test_enums_keywords_and_several_outputs(mine, device):
    x, y = (torch.randn(6, device=device, requires_grad=True) for _ in "xy")
    assert_matches(lambda x, y: mine.combine(x, lambda_=2, y=y), lambda x, y: x + 2 * y, [x, y])
    assert_matches(mine.nn.Combine(3, "multiply", shift=1), lambda x, y: x * 3 * y + 1, [x, y])
    assert_matches(lambda x: mine.sin_cos_sign(x)[1], torch.cos, [x])
    assert torch.equal(mine.sin_cos_sign(x)[2], x > 0)


def test_the_librarys_names_stay_its_own(mine):
    x = torch.ones(1)
    assert [f(x).item() for f in (mine.relu, kiln.torch.relu, torch.ops.kiln.relu)] == [101, 1, 1]
    assert torch.ops.kiln.silu_backward is not mine.ops.silu_backward
    with pytest.raises(kiln.ArgumentError, match="'a' gets no gradient"):
        mine.silu_backward(x, torch.tensor(2.0, requires_grad=True))


def test_lists_of_tensors(mine, device):
    targets = [torch.ones(size, device=device, requires_grad=True) for size in (3, 0, 200)]
    with pytest.raises(kiln.Error, match="writes none that needs a gradient"):
        mine.add_lists[3](targets, targets)
    with torch.no_grad():
        mine.add_lists[3](targets, [2 * target for target in targets])
    assert torch.cat(targets).tolist() == [3] * 203
    assert targets[2]._version == 1
    x = torch.ones(4, device=device)
    for steps, message in [
        ([torch._neg_view(x)], "is a negated view"),
        ([x[::2]], "tensor 0 is not contiguous"),
        ([], "is empty"),
    ]:
        with pytest.raises(kiln.Error, match=f"add_lists: 'steps' .*{message}"):
            mine.add_lists[1]([x], steps)


def test_launches(mine, device):
    x, y = torch.ones(100, device=device), torch.zeros(100, device=device)
    mine.axpy[2](x, y, None, 2, 100, 64)
    mine.axpy[[4, 1]](x, y, x, a=0.5, BLOCK_SIZE=32, n=100, num_warps=1)
    mine.axpy[lambda named: kiln.cdiv(named["n"], named["BLOCK_SIZE"])](x, y, None, 1, 99, 16)
    assert y.tolist() == [4.5] * 99 + [3.5]
    assert (x._version, y._version) == (0, 3)
    with torch.device(device):  # A mode, so the launch goes through the dispatcher.
        mine.fill_rounded[2, 3](y, 1.001, torch.bfloat16, "multiply", True)
    assert y[:7].tolist() == [-5] * 6 + [4.5]
    assert y._version == 4


def test_mistakes_in_a_launch(mine, device):
    x = torch.ones(4, device=device)
    mistakes = [
        (lambda: mine.axpy(x, x, None, 1, 4, 4), r"needs a grid: axpy\[grid\]"),
        (lambda: mine.axpy[1](x, x, None, 1, 4), "'BLOCK_SIZE' is missing"),
        (lambda: mine.axpy[1](x, x, None, 1, 4, 4, 4), "takes 6 arguments, not 7"),
        (lambda: mine.axpy[1](x, x, None, 1, 4, 4, n=4), "'n' is given twice"),
        (lambda: mine.axpy[1](x, [1], None, 1, 4, 4), "'y' takes a tensor, not list"),
        (lambda: mine.axpy[1](x, x, None, x, 4, 4), "'a' takes no tensor"),
        (lambda: mine.axpy[1](x, x, None, 1, 4.5, 4), "'n' takes an integer"),
        (lambda: mine.axpy[1](x, x, None, 1, 1 << 70, 4), "'n' does not fit"),
        (lambda: mine.axpy[1](x, x, None, 1, 4, 3), r"mine.cpp:\d+.*power of two"),
        (lambda: mine.axpy[1, 1, 1, 1](x, x, None, 1, 4, 4), "one to three sizes"),
        (lambda: mine.axpy[-1](x, x, None, 1, 4, 4), "axis 0 of the grid"),
        (
            lambda: mine.axpy[1](x, x.clone().requires_grad_(), None, 1, 4, 4),
            "'y' is written, but requires",
        ),
    ]
    for call, message in mistakes:
        with pytest.raises((kiln.Error, TypeError, ValueError), match=message):
            call()
    assert x.tolist() == [1] * 4


@pytest.mark.slow
def test_builds_are_cached_until_an_input_changes(tmp_path, monkeypatch):
    folder = tmp_path / "a #folder"
    folder.mkdir()
    source, header = folder / "scale.cpp", folder / "factor.h"
    source.write_text(
        '#include <kiln/formula.h>\n#include <kiln/maths.h>\n#include "factor.h"\n'
        "KILN_ELEMENTWISE(scale, kiln::Value x) { return x * factor; }\n"
    )
    header.write_text("constexpr int factor = 2;")
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("CXX", raising=False)
    first = kiln.torch.load(source)
    with monkeypatch.context() as without_compiler:
        without_compiler.setenv("PATH", "/nonexistent")
        assert kiln.torch.load(source) is first
        header.write_text("constexpr int factor = 3;")
        with pytest.raises(kiln.Error, match=r"needs a C\+\+20 compiler"):
            kiln.torch.load(source)
    second = kiln.torch.load(source)
    assert [module.scale(torch.ones(1)).item() for module in (first, second)] == [2, 3]

    (build,) = (tmp_path / "cache/builds").iterdir()
    build.write_bytes(build.read_bytes()[:-100])
    assert kiln.torch.load(source) is second
    kiln_command("cache", "clear")
    assert not build.exists()


def test_files_that_do_not_load(tmp_path):
    source = tmp_path / "broken.cpp"
    source.write_text("int x = no_such_name;\n")
    with pytest.raises(kiln.Error, match=r"(?s)did not build.*broken.cpp:1.*no_such_name"):
        kiln.torch.load(source)
    with pytest.raises(FileNotFoundError, match=r"absent\.cpp"):
        kiln.torch.load(tmp_path / "absent.cpp")
    with pytest.raises(kiln.Error, match=r"neither a C\+\+ file nor a library"):
        kiln.torch.load(source.rename(tmp_path / "broken.so"))


@pytest.mark.slow
def test_a_prebuilt_library_needs_no_compiler(mine_source, tmp_path):
    kiln_command("build", mine_source, "-o", tmp_path / "mine.so")
    script = "import kiln, numpy; print(kiln.load('mine.so').relu(numpy.ones(1))[0])"
    environment = {**os.environ, "PATH": "/nonexistent", "KILN_CACHE": "0"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
        == b"101.0\n"
    )


@pytest.mark.slow
@pytest.mark.parametrize("library_works", [True, False])
def test_a_package_for_hugging_face(library_works, mine_source, tmp_path, device):
    kernels = pytest.importorskip("kernels", minversion="0.19")
    name = f"mine-{device}-{library_works:d}"
    kiln_command("package", mine_source, "-o", tmp_path, "--name", name)
    if not library_works:
        (tmp_path / f"build/torch-{device}/kernels.so").write_text("for another machine")
    module = kernels.get_local_kernel(tmp_path, backend=device)
    pair = [torch.randn(9, device=device, requires_grad=True) for _ in "gu"]
    assert_matches(module.tanh_gate, lambda g, u: g.tanh() * u, pair)
    y = torch.ones(4, device=device)
    module.axpy[1](y, y, None, 2, 4, 4)
    assert y.tolist() == [3] * 4

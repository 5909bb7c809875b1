"""The direction in which the source's folders and modules use each other."""

import ast
import graphlib
import pathlib
import re

ROOT = pathlib.Path(__file__).parents[2]
# Each folder may use itself and those before it.
LAYERS = ["dsl", "compiler", "runtime", "kernels", "python", "examples", "tools"]
COMPILER_INTERFACE = {"compiler/interface.h", "compiler/launch_needs.h"}
# Within `kernels/`, the library and the checks are built on the rest.
UPPER_KERNELS = ("kernels/ops/", "kernels/testing/")


def includes():
    """Each C++ file's path with that of each header of the project that it includes."""
    public = {f"kiln/{path.name}": path for path in ROOT.glob("*/include/kiln/*.h")}
    for layer in LAYERS:
        for path in [*(ROOT / layer).rglob("*.h"), *(ROOT / layer).rglob("*.cpp")]:
            for name in re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE):
                header = public.get(name, ROOT / name)
                if header.is_file():
                    yield str(path.relative_to(ROOT)), str(header.relative_to(ROOT))


def runs_the_wrong_way(source, header):
    user, used = source.split("/")[0], header.split("/")[0]
    if used == "compiler" and user not in ("compiler", "tools"):
        return header not in COMPILER_INTERFACE
    if user == "kernels" and header.startswith(UPPER_KERNELS):
        return not source.startswith(UPPER_KERNELS)
    return used not in LAYERS[: LAYERS.index(user) + 1]


def test_includes_point_to_lower_folders():
    edges = list(includes())
    assert ("kernels/include/kiln/formula.h", "runtime/include/kiln/kernel.h") in edges
    assert runs_the_wrong_way("runtime/launch/replay.cpp", "kernels/include/kiln/testing.h")
    assert [edge for edge in edges if runs_the_wrong_way(*edge)] == []


def test_public_headers_include_only_public_headers():
    for path in ROOT.glob("*/include/kiln/*.h"):
        assert not re.search(r'#include ("|<(mlir|llvm|cuda))', path.read_text()), path


def test_python_modules_import_in_no_circle():
    package = ROOT / "python"
    modules = {
        ".".join(path.relative_to(package).with_suffix("").parts): path
        for path in package.rglob("*.py")
        if path.stem != "__init__"
    }
    imports = {
        module: {
            name
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
            for name in [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            if name in modules
        }
        for module, path in modules.items()
    }
    assert "kiln.torch._autograd" in imports["kiln.torch._op"]
    graphlib.TopologicalSorter(imports).prepare()

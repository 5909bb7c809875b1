"""Builds the documentation site of a tiny project, once as it is and once with mistakes."""

import importlib.util
import pathlib
import shutil
import subprocess
import sys

import pytest

BUILD = pathlib.Path(__file__).parents[2] / "tools/site/build.py"
HAS_TOOLS = shutil.which("doxygen") and importlib.util.find_spec("breathe")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not HAS_TOOLS, reason="Doxygen or tools/site/requirements.txt is missing"),
]

HEADERS = "build/dev/include/kiln"
PACKAGE = "build/dev/python/kiln"
PROJECT = {
    "README.md": "# Kiln\n\nRead [the guide](docs/guide.md#first-steps).\n",
    "CONTRIBUTING.md": "# Contributing\n\nStart at [the home page](README.md#kiln).\n",
    "docs/guide.md": "# Guide\n\n## First steps\n\nRun [the examples](../examples).\n",
    "examples/first.cpp": "int main() {}\n",
    f"{HEADERS}/tile.h": """/// @file
/// Tiles.
namespace kiln {
/// Any type.
template <class T> concept Anything = true;
/// A tile.
class Tile {
 public:
  /// Returns the rank.
  int rank() const;
 private:
  int hidden_member;
};
}
""",
    f"{HEADERS}/c_api.h": "/** @file\n * C. */\n\n/** Calls. */\nint kiln_call(void);\n",
    f"{PACKAGE}/__init__.py": '"""Kiln."""\ndef cdiv(a, b):\n    """Divides."""\n',
    f"{PACKAGE}/ops.py": '"""Operators."""\ndef gelu(x):\n    """Activates."""\n',
    f"{PACKAGE}/ops.pyi": "def gelu(x: StubType) -> float: ...\n",
}
# Each mistake is a file, the text that is added to it, and a part of the message.
MISTAKES = {
    "page": ("README.md", "[a](docs/absent.md)", "docs/absent"),
    "source": ("docs/guide.md", "[a](../examples/absent.cpp)", "examples/absent.cpp"),
    "image": ("docs/guide.md", "![a](absent.png)", "absent.png"),
    "anchor": ("README.md", "[a](docs/guide.md#absent-there)", "absent-there"),
    "own anchor": ("docs/guide.md", "[a](#absent-here)", "absent-here"),
    "mention": (f"{HEADERS}/tile.h", "/// See docs/gone.md.\nvoid mentions();", "docs/gone"),
    "C++": (f"{HEADERS}/tile.h", "namespace kiln { void bare(); }", "kiln::bare has no comment"),
    "enumerator": (f"{HEADERS}/tile.h", "/// E.\nenum class E { bare };", "E::bare has no comment"),
    "header": (f"{HEADERS}/new.h", "void in_new_header();", "in_new_header has no comment"),
    "C": (f"{HEADERS}/c_api.h", "int kiln_bare(void);", "kiln_bare has no comment"),
    "Python": (f"{PACKAGE}/ops.py", "def bare(): pass", "kiln.ops.bare has no docstring"),
    "method": (f"{PACKAGE}/ops.py", "class A:\n 'A.'\n def f(self): pass", "A.f has no docstring"),
    "module": (f"{PACKAGE}/new.py", "", "kiln.new has no docstring"),
    "stub": (f"{PACKAGE}/ops.pyi", "def absent() -> None: ...", "kiln.ops.absent has no entry"),
}


def build(root, mistakes=()):
    for name, text, *_ in [*PROJECT.items(), *mistakes]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("a") as file:
            file.write(f"{text}\n\n")
    return subprocess.run([sys.executable, BUILD, "--root", root], capture_output=True, text=True)


def test_a_sound_project_gives_a_searchable_site(tmp_path):
    result = build(tmp_path)
    assert result.returncode == 0, result.stderr
    site = tmp_path / "build/site"
    index = (site / "searchindex.js").read_text()
    for name in ["First steps", "Contributing", "kiln::Tile::rank", "kiln_call", "cdiv", "gelu"]:
        assert name in index
    assert "hidden_member" not in index
    assert "StubType" in (site / "reference/python/kiln.ops.html").read_text()
    assert 'href="../examples.html"' in (site / "docs/guide.html").read_text()
    assert 'href="examples/first.cpp.html"' in (site / "examples.html").read_text()


@pytest.fixture(scope="module")
def with_every_mistake(tmp_path_factory):
    return build(tmp_path_factory.mktemp("site"), MISTAKES.values())


@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_mistake_is_reported(with_every_mistake, mistake):
    assert MISTAKES[mistake][2] in with_every_mistake.stderr


@pytest.mark.parametrize("mistake", ["anchor", "C", "Python"])
def test_one_mistake_fails_the_build(tmp_path, mistake):
    result = build(tmp_path, [MISTAKES[mistake]])
    assert result.returncode == 1
    assert MISTAKES[mistake][2] in result.stderr

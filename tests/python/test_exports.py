"""libkiln exports what its public headers declare, and otherwise only names tagged as private."""

import pathlib
import re
import subprocess

import kiln

PREFIX = kiln.include_directory().parent


def names_in(symbol):
    """The nested names at the start of a mangled symbol, such as kiln, Tensor and reshape."""
    names = []
    rest = re.sub(r"^_Z(T[ISV])?N[KRO]*", "", symbol)
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        names.append(rest[length.end() : end])
        rest = rest[end:]
    return names or [symbol]


def test_only_declared_names_are_exported():
    headers = "".join(map(pathlib.Path.read_text, (PREFIX / "include/kiln").iterdir()))
    declared = set(re.findall(r"\w+", re.sub(r"//.*", "", headers)))
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", PREFIX / "lib/libkiln.so"]
    symbols = subprocess.check_output(command, text=True).split()
    assert "kiln_call" in symbols
    public = [symbol for symbol in symbols if "B7private" not in symbol]
    assert [symbol for symbol in public if not declared.issuperset(names_in(symbol))] == []

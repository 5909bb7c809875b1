"""Builds and opens a user's file."""

import hashlib
import os
import subprocess
import sys
import tempfile
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from kiln import _catalogue, _definitions, _native
from kiln._catalogue import Catalogue
from kiln._paths import COMMAND

# Adds a library's members to a module. The string identifies the build.
Fill: TypeAlias = Callable[[types.ModuleType, Catalogue, str], None]

_PROLOGUE = '#include <kiln/kiln.h>\nusing namespace kiln;\n#line 1 "<inline>"\n'

# The key is the digest of a library's bytes.
_catalogues: dict[str, Catalogue] = {}
_opened_files: set[object] = set()


class _Module(types.ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.__name__, *self._kiln_origin)


def _reopen(name: str, origin: Path | str, prefix: str, fill: Fill) -> types.ModuleType:
    if name not in sys.modules and _load(origin, prefix, fill).__name__ != name:
        raise _native.Error(f"{_name_of(origin)} has changed since its kernels were pickled")
    return sys.modules[name]


def _name_of(origin: Path | str) -> Path:
    return origin if isinstance(origin, Path) else Path("<inline>")


def _build(origin: Path | str, library: Path) -> None:
    is_text = isinstance(origin, str)
    built = subprocess.run(
        [COMMAND, "build", "-" if is_text else origin, "-o", library],
        input=f"{_PROLOGUE}{origin}" if is_text else "",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if built.returncode != 0:
        raise _native.Error(built.stderr.removeprefix("kiln: error: ").strip())
    sys.stderr.write(built.stderr)


def _open(library: Path, scratch: Path, shown_as: Path) -> str:
    contents = library.read_bytes()
    digest = hashlib.sha256(contents).hexdigest()[:12]
    if digest in _catalogues:
        return digest
    # The system's loader would give the old library again for a path or a file that it has seen.
    identities = {library, library.stat().st_ino}
    if identities & _opened_files:
        library = scratch / f"{digest}.so"
        library.write_bytes(_native.isolated(contents))
    definitions = _native.open_library(os.fsencode(library), os.fsencode(shown_as))
    _catalogues[digest] = _catalogue.read(definitions)
    _opened_files.update(identities)
    return digest


def load(file: str | os.PathLike[str], prefix: str, fill: Fill) -> types.ModuleType:
    """Returns the module of a file. `fill` populates it the first time that a build is loaded."""
    path = Path(file).absolute()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    return _load(path, prefix, fill)


def load_text(source: str, prefix: str, fill: Fill) -> types.ModuleType:
    if not isinstance(source, str):
        raise TypeError(f"load_inline takes C++ source as a str, not {type(source).__name__}")
    return _load(source.removeprefix("\N{BYTE ORDER MARK}"), prefix, fill)


def _load(origin: Path | str, prefix: str, fill: Fill) -> types.ModuleType:
    """`origin` is a file, or the text of a source."""
    path = _name_of(origin)
    with tempfile.TemporaryDirectory(prefix="kiln-") as scratch:
        library = path
        if isinstance(origin, str) or _native.is_source(os.fsencode(path)):
            library = Path(scratch, "kernels.so")
            _build(origin, library)
        with _definitions.LOCK:
            digest = _open(library, Path(scratch), path)
            name = f"{prefix}_{digest}"
            if name not in sys.modules:
                module = _Module(name, f"The kernels of {path}.")
                vars(module)["_kiln_origin"] = origin, prefix, fill
                fill(module, _catalogues[digest], digest)
                sys.modules[name] = module
            return sys.modules[name]
